#include "lib/driver/requirement.h"

#include <ctype.h>

#include "lib/base/mem.h"
#include "lib/base/str.h"
#include "lib/wheel/metadata.h"

static size_t name_length(const char *text)
{
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || (text[length] && strchr("._-", text[length])))
        length++;
    return length;
}

bool requirements_name(const struct strvec *requirements, const char *name)
{
    for (size_t i = 0; i < requirements->count; i++)
        if (requirement_is_for(requirements->items[i], name))
            return true;
    return false;
}

static bool is_archive(const char *name)
{
    static const char *const endings[] = {".whl", ".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz"};
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (str_ends(name, endings[i]))
            return true;
    return false;
}

static bool is_wheel_url(const char *text)
{
    text += strspn(text, " ");
    AUTO_FREE char *url = xstrndup(text, strcspn(text, " #?"));
    return (str_starts(url, "https://") || str_starts(url, "http://")) && str_ends(url, ".whl");
}

bool requirement_check(const char *text, struct error *err)
{
    AUTO_FREE char *copy = xstrndup(text, strcspn(text, ";"));
    const char *head = str_trim(copy);
    AUTO_FREE char *name = xstrndup(head, name_length(head));
    const char *url = strchr(head, '@');
    bool plain = isalnum((unsigned char)head[0]) && !is_archive(name) &&
                 !strpbrk(text, "\n\r\\$") && !strstr(text, " -") && !strstr(text, "\t-") &&
                 head[strcspn(head, "/:@")] == (url ? '@' : '\0');
    if (plain && (!url || is_wheel_url(url + 1)))
        return true;
    error_set(err, ERROR_INVALID, "cannot use the build requirement \"%s\"", text);
    error_cause(err, "it must be a name with versions, or NAME @ the web address of a wheel");
    return error_hint(err, "put its wheel on an index, or install it yourself and use --like");
}

char *requirement_pinned(const char *resolved, const char *name)
{
    AUTO(strvec) lines = {0};
    strvec_split(&lines, resolved, "\n");
    for (size_t i = 0; i < lines.count; i++) {
        const char *version = strstr(lines.items[i], "==");
        if (version && requirement_is_for(lines.items[i], name))
            return xstrndup(version + 2, strcspn(version + 2, " ;\\"));
    }
    return NULL;
}

char *requirements_select(const char *resolved, const char *const *names)
{
    AUTO(strvec) lines = {0};
    AUTO(strbuf) part = {0};
    strvec_split(&lines, resolved, "\n");
    bool wanted = false;
    for (size_t i = 0; i < lines.count; i++) {
        const char *line = lines.items[i];
        wanted &= line[0] == ' '; /* a hash of the one before */
        for (const char *const *name = names; *name && line[0] != ' '; name++)
            wanted |= requirement_is_for(line, *name);
        if (wanted)
            strbuf_addf(&part, "%s\n", line);
    }
    return xstrdup(strbuf_str(&part));
}
