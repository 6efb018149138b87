#include "lib/compile/markers.h"

#include "lib/base/mem.h"
#include "lib/base/str.h"

static bool add_name(const char *start, struct map *files)
{
    size_t length = strcspn(start, "\"\\\n");
    AUTO_FREE char *name = xstrndup(start, length);
    if (name[0] == '/' && start[length] == '"') {
        map_put(files, name, NULL);
        return true;
    }
    return str_equal(name, "<built-in>") || str_equal(name, "<command-line>") ||
           str_equal(name, "<command line>");
}

bool markers_list_absolute(const struct strbuf *preprocessed, struct map *files)
{
    const char *line = strbuf_str(preprocessed), *end = line + preprocessed->length;
    while (line < end) {
        const char *newline = memchr(line, '\n', (size_t)(end - line)) ?: end;
        bool marker = str_starts(line, "# ") || str_starts(line, "#line");
        const char *quote = marker ? memchr(line, '"', (size_t)(newline - line)) : NULL;
        if (quote && !add_name(quote + 1, files))
            return false;
        line = newline + 1;
    }
    return true;
}
