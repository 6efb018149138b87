#include "lib/compile/fatbin_source.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/mem.h"
#include "lib/base/str.h"

#define LINE_START "\".quad "
#define LINE_END "\\n\"\n"
#define ARRAY "fatbinData["

/* A source is `head`, lines of data, `middle`, the array's length, and `tail`. */
struct parts {
    char *head, *middle;
    const char *after_data, *tail;
    struct strbuf data;
};

static void parts_release(struct parts *parts)
{
    free(parts->head);
    free(parts->middle);
    strbuf_release(&parts->data);
}

/* Gives the next line, or NULL. */
static const char *read_line(const char *text, struct strbuf *data)
{
    for (;; text++) {
        text += *text == ' ';
        if (!str_starts(text, "0x"))
            return NULL;
        char *end;
        uint64_t word = htole64(strtoull(text, &end, 16));
        strbuf_add(data, &word, sizeof(word));
        text = end;
        if (*text != ',')
            return str_after(text, LINE_END);
    }
}

static bool parse(const struct strbuf *source, struct parts *parts)
{
    const char *start = strbuf_str(source), *text = strstr(start, "\n" LINE_START);
    if (!text++)
        return false;
    parts->head = xstrndup(start, (size_t)(text - start));
    while (text && str_starts(text, LINE_START))
        text = read_line(text + strlen(LINE_START), &parts->data);
    const char *array = text ? strstr(text, ARRAY) : NULL;
    if (!array)
        return false;
    parts->after_data = text;
    parts->middle = xstrndup(text, (size_t)(array - text));
    AUTO_FREE char *length = str_format(ARRAY "%zu]", parts->data.length / sizeof(uint64_t));
    return (parts->tail = str_after(array, length)) != NULL;
}

bool fatbin_source_refer(const struct strbuf *frame, const char *path, struct strbuf *source)
{
    AUTO(parts) parts = {0};
    if (!parse(frame, &parts))
        return false;
    strbuf_addf(source, "%s\".incbin \\\"%s\\\"" LINE_END "%s", parts.head, path, parts.after_data);
    return true;
}

bool fatbin_source_holds(const struct strbuf *source, const struct strbuf *frame,
                         const struct strbuf *fatbin)
{
    AUTO(parts) given = {0};
    AUTO(parts) empty = {0};
    return parse(source, &given) && parse(frame, &empty) && str_equal(given.head, empty.head) &&
           str_equal(given.middle, empty.middle) && str_equal(given.tail, empty.tail) &&
           given.data.length == fatbin->length &&
           memcmp(given.data.data, fatbin->data, fatbin->length) == 0;
}
