#include "farmctl/terminal.h"

#include "lib/access/token.h"
#include "lib/base/mem.h"
#include "lib/base/str.h"
#include "lib/base/strbuf.h"

/* Skips what follows an ESC, as ECMA-48 shapes it, but never past the end of the line. */
static const char *skip_escape(const char *text)
{
    if (*text && strchr("]PX^_", *text))
        return text + strcspn(text, "\a\033\n");
    char last_parameter = *text == '[' ? '?' : '/';
    text += *text == '[';
    while (*text >= ' ' && *text <= last_parameter)
        text++;
    return text + (*text >= '0' && *text <= '~');
}

char *terminal_clean(const char *text)
{
    AUTO(strbuf) clean = {0};
    while (*text) {
        unsigned char byte = *text++, next = *text;
        if (byte == '\033')
            text = skip_escape(text);
        else if (byte == 0xc2 && next >= 0x80 && next <= 0x9f) /* C1 controls, in UTF-8 */
            text++;
        else if (byte == '\r' && next != '\n')
            strbuf_add_char(&clean, '\n');
        else if (byte == '\n' || byte == '\t' || (byte >= ' ' && byte != 0x7f))
            strbuf_add_char(&clean, byte);
    }
    return strbuf_detach(&clean);
}

void terminal_print(FILE *stream, const char *prefix, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *raw = str_vformat(format, args);
    va_end(args);

    AUTO_FREE char *text = terminal_clean(raw);
    AUTO(strbuf) lines = {0};
    for (const char *line = text; *line;) {
        size_t length = strcspn(line, "\n");
        strbuf_add_str(&lines, prefix);
        strbuf_add(&lines, line, length);
        strbuf_add_char(&lines, '\n');
        line += length + (line[length] == '\n');
    }
    fputs(strbuf_str(&lines), stream);
}

void terminal_json(const json_t *value)
{
    AUTO_FREE char *text = json_dumps(value, JSON_ENSURE_ASCII);
    puts(text);
}

void terminal_error(FILE *stream, const char *prefix, const struct error *err)
{
    AUTO_FREE char *text = NULL;
    size_t length;
    FILE *memory = open_memstream(&text, &length);
    if (!memory)
        abort();
    error_print(err, memory);
    fclose(memory);
    token_hide(text);
    terminal_print(stream, prefix, "%s", text);
}

int terminal_fail(const struct error *err)
{
    terminal_error(stderr, "", err);
    return err->kind == ERROR_CANCELLED ? STATUS_CANCELLED : error_exit_status(err);
}

void terminal_warning(FILE *stream, const char *prefix, const json_t *warning)
{
    const char *cause = json_get_string(warning, "cause") ?: "";
    const char *hint = json_get_string(warning, "hint") ?: "";
    terminal_print(stream, prefix, "warning: %s%s%s%s%s", json_get_string(warning, "message") ?: "",
                   cause[0] ? "\n  cause: " : "", cause, hint[0] ? "\n  hint:  " : "", hint);
}
