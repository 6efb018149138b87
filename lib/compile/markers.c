#include "lib/compile/markers.h"

#include "lib/base/mem.h"
#include "lib/base/str.h"

/* The name is noted if it is a plainly spelled absolute path. */
static bool add_name(const char *start, struct map *files)
{
    size_t length = strcspn(start, "\"\\\n");
    AUTO_FREE char *name = xstrndup(start, length);
    if (name[0] != '/' || start[length] != '"')
        return false;
    map_put(files, name, NULL);
    return true;
}

bool markers_list_absolute(const struct strbuf *preprocessed, struct map *files)
{
    const char *line = strbuf_str(preprocessed), *end = line + preprocessed->length;
    for (bool absolute = false; line < end;) {
        const char *newline = memchr(line, '\n', (size_t)(end - line)) ?: end;
        bool marker = str_starts(line, "# ") || str_starts(line, "#line");
        const char *quote = marker ? memchr(line, '"', (size_t)(newline - line)) : NULL;
        if (quote)
            absolute = add_name(quote + 1, files);
        else if (!absolute && newline > line)
            return false;
        line = newline + 1;
    }
    return true;
}
