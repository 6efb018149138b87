#include "lib/recipe/ini.h"

#include <ctype.h>

#include "lib/base/mem.h"
#include "lib/base/str.h"
#include "lib/base/strbuf.h"
#include "lib/base/strvec.h"

static bool is_blank(const char *line)
{
    return strchr("#;", line[strspn(line, " \t")]);
}

static char *full_key(const char *section, const char *line, size_t length)
{
    AUTO_FREE char *key = str_trim(xstrndup(line, length));
    for (char *c = key; *c; c++)
        *c = *c == '_' ? '-' : (char)tolower((unsigned char)*c);
    return str_format("%.*s.%s", (int)strcspn(section, "]"), section, key);
}

bool ini_parse(const char *text, struct map *values, struct error *err)
{
    AUTO(strvec) lines = {0};
    strvec_split(&lines, str_after(text, "\xef\xbb\xbf") ?: text, "\r\n");
    const char *section = NULL;
    for (size_t i = 0; i < lines.count;) {
        const char *line = lines.items[i++];
        size_t indent = strspn(line, " \t"), end = strcspn(line, "=:");
        if (line[indent] == '[')
            section = line + indent + 1;
        if (line[indent] == '[' || is_blank(line))
            continue;
        if (!section)
            return error_set(err, ERROR_INVALID, "it must start with a section, such as [global]");
        if (!line[end] || str_starts(line + end, "://"))
            return error_set(err, ERROR_INVALID, "the line '%.*s' is not `key = value`", (int)end,
                             line);

        AUTO(strbuf) value = {0};
        strbuf_add_str(&value, line + end + 1);
        for (; i < lines.count &&
               (is_blank(lines.items[i]) || strspn(lines.items[i], " \t") > indent);
             i++)
            if (!is_blank(lines.items[i]))
                strbuf_add_str(&value, lines.items[i]);
        AUTO_FREE char *key = full_key(section, line, end);
        if (!map_has(values, key))
            map_put(values, key, str_trim(strbuf_detach(&value)));
    }
    return true;
}
