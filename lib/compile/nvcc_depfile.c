#include "lib/compile/nvcc_depfile.h"

#include <string.h>

#include "lib/base/mem.h"
#include "lib/base/str.h"

void nvcc_depfile_release(struct nvcc_depfile *depfile)
{
    strvec_release(&depfile->files);
    map_release(&depfile->seen);
}

static void add_file(struct nvcc_depfile *depfile, const char *name)
{
    if (!map_has(&depfile->seen, name)) {
        map_put(&depfile->seen, name, NULL);
        strvec_push(&depfile->files, name);
    }
}

/*
 * A marker reads `# LINE "NAME" FLAGS`, where flag 3 marks a system header. nvcc lists every name
 * that comes with line 1, be it from `#line`. With -g, gcc names the working folder so, with "//".
 */
static bool scan_marker(struct nvcc_depfile *depfile, const struct command *command,
                        const char *line, size_t length)
{
    const char *open = memchr(line, '"', length), *close = memrchr(line, '"', length);
    if (close == open)
        return false;
    AUTO_FREE char *name = xstrndup(open + 1, (size_t)(close - open - 1));
    if (name[0] == '<' || str_ends(name, "//") ||
        (!command->dep_system && memchr(close, '3', (size_t)(line + length - close))))
        return true;
    add_file(depfile, name);
    return name[0] && !strpbrk(name, "\\\"") && !str_ends(name, "/");
}

bool nvcc_depfile_scan(struct nvcc_depfile *depfile, const struct command *command,
                       const struct strbuf *preprocessed)
{
    if (strchr(command->inputs.items[0], '\\'))
        return false;
    const char *line = strbuf_str(preprocessed), *end = line + preprocessed->length;
    add_file(depfile, command->inputs.items[0]);
    while (line < end) {
        const char *newline = memchr(line, '\n', (size_t)(end - line)) ?: end;
        if (str_starts(line, "# 1 \"") &&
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
