#include "lib/recipe/sdist.h"

#include <ctype.h>
#include <strings.h>

#include "lib/base/json.h"
#include "lib/base/mem.h"
#include "lib/base/path.h"
#include "lib/base/str.h"
#include "lib/recipe/download.h"
#include "lib/recipe/names.h"
#include "lib/recipe/unpack.h"
#include "lib/recipe/url.h"

#define SPACES " \t\r\n"

enum {
    MOST_PAGE_BYTES = 64 << 20,
    VERSIONS_SHOWN = 8,
};

struct search {
    const struct recipe *recipe;
    char *name; /* normal */
    const char *index, *page_url;
    bool is_extra;
    struct sdist *best;
    struct strvec others; /* the versions that have an sdist */
};

static void search_release(struct search *search)
{
    free(search->name);
    strvec_release(&search->others);
}

void sdist_release(struct sdist *sdist)
{
    free(sdist->url);
    free(sdist->sha256);
    *sdist = (struct sdist){0};
}

/* The version in the file name of one of this package's sdists, or NULL. */
static char *version_in(const char *file, const char *name)
{
    AUTO_FREE char *stem = xstrndup(file, archive_stem_length(file));
    char *dash = strrchr(stem, '-');
    if (!dash)
        return NULL;
    *dash = '\0';
    AUTO_FREE char *normal = package_name_normal(stem);
    return str_equal(normal, name) && package_version_valid(dash + 1) ? xstrdup(dash + 1) : NULL;
}

static char *hash_of(const char *text)
{
    if (!text || strspn(text, "0123456789abcdefABCDEF") != 64)
        return NULL;
    char *hash = xstrndup(text, 64);
    for (char *c = hash; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    return hash;
}

/* `file` and `sha256` may be NULL: the link has them then. */
static void consider(struct search *search, const char *link, const char *file, const char *sha256)
{
    AUTO_FREE char *url = link ? url_resolve(search->page_url, link) : NULL;
    AUTO_FREE char *path = url ? url_path(url) : NULL;
    AUTO_FREE char *version = path ? version_in(file ?: path_base(path), search->name) : NULL;
    if (!version || (str_starts(url, "file:") && !str_starts(search->index, "file:")))
        return;
    if (!package_version_equal(version, search->recipe->version)) {
        strvec_push(&search->others, version);
        return;
    }
    const char *fragment = strstr(link, "#sha256=");
    AUTO_FREE char *hash = hash_of(!sha256 && fragment ? fragment + strlen("#sha256=") : sha256);
    if (search->best->url && !(hash && str_equal(hash, search->recipe->sha256)))
        return;
    sdist_release(search->best);
    *search->best = (struct sdist){url_inherit(url, search->index), MOVE(hash)};
}

static bool read_json(struct search *search, const char *text, struct error *err)
{
    AUTO_JSON *page = json_parse(text, err);
    if (!page)
        return false;
    const json_t *files = json_object_get(page, "files");
    for (size_t i = 0; i < json_array_size(files); i++) {
        const json_t *file = json_array_get(files, i);
        consider(search, json_get_string(file, "url"), json_get_string(file, "filename"),
                 json_get_string(json_object_get(file, "hashes"), "sha256"));
    }
    return true;
}

/* Only the character references that a URL can need. */
static char *unescape(const char *text, size_t length)
{
    AUTO(strbuf) plain = {0};
    for (const char *end = text + length; text < end; text++) {
        char c = *text;
        if (str_starts(text, "&amp;")) {
            text += strlen("amp;");
        } else if (str_starts(text, "&#")) {
            bool hex = tolower((unsigned char)text[2]) == 'x';
            char *stop;
            long code = strtol(text + 2 + hex, &stop, hex ? 16 : 10);
            if (*stop == ';' && code > ' ' && code <= '~') {
                c = (char)code;
                text = stop;
            }
        }
        strbuf_add_char(&plain, c);
    }
    return strbuf_detach(&plain);
}

/* Reads a tag's attributes, and returns where they end. */
static const char *read_anchor(struct search *search, const char *at)
{
    while (*(at += strspn(at, SPACES)) && *at != '>') {
        size_t length = strcspn(at, SPACES "=>");
        bool is_link = length == strlen("href") && strncasecmp(at, "href", length) == 0;
        at += length;
        at += strspn(at, SPACES);
        if (*at != '=')
            continue;
        at += 1 + strspn(at + 1, SPACES);
        const char quote[] = {*at, '\0'};
        bool quoted = *at == '"' || *at == '\'';
        at += quoted;
        length = strcspn(at, quoted ? quote : SPACES ">");
        AUTO_FREE char *link = is_link ? unescape(at, length) : NULL;
        consider(search, link, NULL, NULL);
        at += length + (quoted && at[length]);
    }
    return at;
}

static void read_html(struct search *search, const char *at)
{
    while ((at = strchr(at, '<'))) {
        at++;
        if (tolower((unsigned char)at[0]) == 'a' && isspace((unsigned char)at[1]))
            at = read_anchor(search, at + 1);
    }
}

static char *page_url(const char *index, const char *name)
{
    int length = (int)strcspn(index, "?#");
    const char *query = index + length;
    length -= length && index[length - 1] == '/';
    return str_format("%.*s/%s/%s%s", length, index, name,
                      str_starts(index, "file:") ? "index.html" : "", query);
}

static bool ask(struct search *search, const char *ca_file, struct cancel *cancel,
                struct error *err)
{
    AUTO_FREE char *url = page_url(search->index, search->name);
    AUTO(download) page = {
        .url = url,
        .accept = "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, "
                  "text/html;q=0.1",
        .ca_file = ca_file,
        .limit = MOST_PAGE_BYTES,
        .cancel = cancel,
    };
    /* Indexes in buckets, torch's among them, answer 403 for a name that they do not have. */
    if (!download_run(&page, err))
        return err->kind == ERROR_NOT_FOUND || (search->is_extra && page.status == 403);
    search->page_url = page.final_url;
    const char *text = strbuf_str(&page.body);
    if (text[strspn(text, SPACES)] != '{') {
        read_html(search, text);
        return true;
    }
    AUTO_FREE char *shown = url_public(url);
    return read_json(search, text, err) ||
           error_retitle(err, ERROR_INVALID, "the index's page %s cannot be read", shown);
}

static int compare_versions(const void *a, const void *b)
{
    return strverscmp(*(char *const *)b, *(char *const *)a);
}

static char *newest_of(struct strvec *versions)
{
    qsort(versions->items, versions->count, sizeof(*versions->items), compare_versions);
    AUTO(strvec) shown = {0};
    for (size_t i = 0; i < versions->count && shown.count < VERSIONS_SHOWN; i++)
        if (!strvec_contains(&shown, versions->items[i]))
            strvec_push(&shown, versions->items[i]);
    return strvec_join(&shown, ", ");
}

bool sdist_find(const struct indexes *indexes, const struct recipe *recipe, struct cancel *cancel,
                struct sdist *sdist, struct error *err)
{
    AUTO(search) search = {recipe, package_name_normal(recipe->name), .best = sdist};
    AUTO(strvec) urls = {0};
    AUTO(strvec) asked = {0};
    indexes_in_order(indexes, &urls);
    for (size_t i = 0; i < urls.count; i++) {
        search.index = urls.items[i];
        search.is_extra = i + 1 < urls.count;
        if (!ask(&search, indexes->ca_file, cancel, err))
            return false;
        if (sdist->url)
            return true;
        strvec_take(&asked, url_public(search.index));
    }

    AUTO_FREE char *places = strvec_join(&asked, ", ");
    error_set(err, ERROR_INVALID, "there is no sdist of %s %s", recipe->name, recipe->version);
    error_cause(err, "none is listed at %s", places);
    if (!search.others.count)
        return error_hint(err, "check the name; a package with no sdist builds from git+URL@REF");
    AUTO_FREE char *newest = newest_of(&search.others);
    return error_hint(err, "the newest sdists are of %s", newest);
}
