#include "lib/compile/nvcc_depfile.h"

#include <ctype.h>
#include <string.h>

#include "lib/base/mem.h"
#include "lib/base/str.h"

void nvcc_depfile_release(struct nvcc_depfile *depfile)
{
    strvec_release(&depfile->files);
    map_release(&depfile->seen);
}

/* A marker reads `# LINE "NAME" FLAGS`; flag 1 enters a file, and flag 3 marks a system header. */
static bool scan_marker(struct nvcc_depfile *depfile, const struct command *command,
                        const char *line, size_t length)
{
    const char *open = memchr(line, '"', length), *close = memrchr(line, '"', length);
    if (!open || close == open)
        return true;
    size_t flags = (size_t)(line + length - close);
    bool is_source = depfile->files.count == 0;
    if (open[1] == '<' || (!is_source && !memchr(close, '1', flags)) ||
        (!command->dep_system && memchr(close, '3', flags)))
        return true;

    AUTO_FREE char *name = xstrndup(open + 1, (size_t)(close - open - 1));
    if (!map_has(&depfile->seen, name)) {
        map_put(&depfile->seen, name, NULL);
        strvec_push(&depfile->files, name);
    }
    return !strchr(name, '\\');
}

bool nvcc_depfile_scan(struct nvcc_depfile *depfile, const struct command *command,
                       const struct strbuf *preprocessed)
{
    const char *line = strbuf_str(preprocessed), *end = line + preprocessed->length;
    while (line < end) {
        const char *newline = memchr(line, '\n', (size_t)(end - line)) ?: end;
        if (line[0] == '#' && line[1] == ' ' && isdigit((unsigned char)line[2]) &&
            !scan_marker(depfile, command, line, (size_t)(newline - line)))
            return false;
        line = newline + 1;
    }
    return true;
}

static void add_name(struct strbuf *out, const char *name)
{
    for (; *name; name++) {
        if (*name == ' ')
            strbuf_add_char(out, '\\');
        strbuf_add_char(out, *name);
    }
}

void nvcc_depfile_write(const struct nvcc_depfile *depfile, const struct command *command,
                        struct strbuf *out)
{
    strbuf_addf(out, "%s : ", command->dep_words.items[0]);
    for (size_t i = 0; i < depfile->files.count; i++) {
        strbuf_add_str(out, i ? " \\\n    " : "");
        add_name(out, depfile->files.items[i]);
    }
    strbuf_add_char(out, '\n');
    for (size_t i = 1; command->dep_phony && i < depfile->files.count; i++) {
        strbuf_add_char(out, '\n');
        add_name(out, depfile->files.items[i]);
        strbuf_add_str(out, ":\n");
    }
}
