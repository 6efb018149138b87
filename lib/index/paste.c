#include "lib/index/paste.h"

#include "lib/base/map.h"
#include "lib/base/mem.h"
#include "lib/base/str.h"
#include "lib/base/strbuf.h"

/* What tells a wheel from the others of its project and index, from the tags in its name. */
static char *marker_of(const json_t *wheel)
{
    AUTO(strvec) parts = {0};
    AUTO(strvec) terms = {0};
    strvec_split(&parts, json_get_string(wheel, "name"), "-");
    if (parts.count < 5)
        return xstrdup("");
    char **tags = parts.items + parts.count - 3;
    const char *minor = str_after(tags[0], "cp3");
    if (minor)
        strvec_pushf(&terms, "python_version %s '3.%.*s'",
                     str_equal(tags[1], "abi3") ? ">=" : "==", (int)strspn(minor, "0123456789"),
                     minor);
    if (strstr(tags[2], "linux"))
        strvec_pushf(&terms, "platform_machine == '%s'",
                     strstr(tags[2], "aarch64") ? "aarch64" : "x86_64");
    return strvec_join(&terms, " and ");
}

static bool share(const json_t *a, const json_t *b, const char *member)
{
    return str_equal(json_get_string(a, member), json_get_string(b, member));
}

/* A project has one line, so each index gets a block of its own. */
static void add_direct_source(struct strbuf *out, const json_t *wheels, const json_t *first)
{
    AUTO(strvec) sources = {0};
    AUTO(strvec) markers = {0}; /* uv refuses two sources for one case */
    size_t i;
    json_t *wheel;
    json_array_foreach (wheels, i, wheel) {
        if (!share(wheel, first, "project") || !share(wheel, first, "index"))
            continue;
        AUTO_FREE char *marker = marker_of(wheel);
        if (strvec_contains(&markers, marker))
            continue;
        strvec_push(&markers, marker);
        strvec_pushf(&sources, "{ url = \"%s\"%s%s%s }", json_get_string(wheel, "url"),
                     marker[0] ? ", marker = \"" : "", marker, marker[0] ? "\"" : "");
    }
    AUTO_FREE char *list = strvec_join(&sources, ",\n    ");
    strbuf_addf(out, sources.count > 1 ? "[\n    %s,\n]\n" : "%s\n", list);
}

static void add_block(struct strbuf *out, const json_t *wheels, const json_t *first)
{
    const char *index = json_get_string(first, "index");
    const char *index_url = json_get_string(first, "index_url");
    strbuf_addf(out, "%s# pyproject.toml, for %s\n", out->length ? "\n" : "",
                str_equal(index, "any") ? "any CUDA and torch" : index);
    if (index_url)
        strbuf_addf(out,
                    "[[tool.uv.index]]\nname = \"wheelfarm-%s\"\nurl = \"%s\"\nexplicit = true\n\n",
                    index, index_url);
    strbuf_add_str(out, "[tool.uv.sources]\n");
    AUTO(map) projects = {0};
    size_t i;
    json_t *wheel;
    json_array_foreach (wheels, i, wheel) {
        const char *project = json_get_string(wheel, "project");
        if (!share(wheel, first, "index") || map_has(&projects, project))
            continue;
        map_put(&projects, project, NULL);
        strbuf_addf(out, "%s = ", project);
        if (index_url)
            strbuf_addf(out, "{ index = \"wheelfarm-%s\" }\n", index);
        else
            add_direct_source(out, wheels, wheel);
    }
}

char *paste_for_uv(const json_t *wheels)
{
    struct strbuf out = {0};
    AUTO(map) indexes = {0};
    size_t i;
    json_t *wheel;
    json_array_foreach (wheels, i, wheel) {
        if (!map_has(&indexes, json_get_string(wheel, "index")))
            add_block(&out, wheels, wheel);
        map_put(&indexes, json_get_string(wheel, "index"), NULL);
    }
    return strbuf_detach(&out);
}

/* By its own URL: with an extra index, pip could take a namesake from the main one. */
char *paste_for_pip(const json_t *wheels)
{
    struct strbuf out = {0};
    size_t i;
    json_t *wheel;
    json_array_foreach (wheels, i, wheel)
        strbuf_addf(&out, "pip install '%s#sha256=%s'\n", json_get_string(wheel, "url"),
                    json_get_string(wheel, "sha256"));
    return strbuf_detach(&out);
}
