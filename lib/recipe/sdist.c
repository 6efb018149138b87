#include "lib/recipe/sdist.h"

#include <sys/param.h>

#include "lib/base/mem.h"
#include "lib/base/str.h"
#include "lib/recipe/listing.h"
#include "lib/recipe/names.h"
#include "lib/recipe/url.h"

#define OTHER_SOURCES "git+URL@REF builds from its repository, and --source PATH from a folder"

enum {
    NEIGHBOURS = 3 /* versions shown on each side */
};

struct search {
    const struct release *release;
    bool wheel;
    struct listing listing;
    const struct listed_file *best;
    char *places; /* the indexes that were asked, for people */
    bool hidden;  /* the last of them kept the others from being asked */
};

static void search_release(struct search *search)
{
    listing_release(&search->listing);
    free(search->places);
}

static bool is_of_release(const struct search *search, const struct listed_file *file, bool wheel)
{
    return file->wheel == wheel && package_version_equal(file->version, search->release->version);
}

static const struct listed_file *choose(const struct search *search)
{
    const struct listed_file *first_sdist = NULL;
    for (size_t i = 0; i < search->listing.count; i++) {
        const struct listed_file *file = &search->listing.files[i];
        if (!is_of_release(search, file, search->wheel))
            continue;
        if (file->sha256 && str_equal(file->sha256, search->release->sha256))
            return file;
        if (!first_sdist && !file->wheel)
            first_sdist = file;
    }
    return first_sdist;
}

/* The indexes that the package is pinned to, if any; otherwise all of them. */
static void list_indexes(const struct indexes *indexes, const char *name, struct strvec *urls)
{
    for (size_t i = 0; i < indexes->pins.count; i++) {
        AUTO(index_pin) pin = index_pin_parse(indexes->pins.items[i]);
        if (package_name_equal(pin.name, name))
            strvec_push(urls, pin.url);
    }
    if (!urls->count)
        indexes_in_order(indexes, urls);
}

/*
 * By uv's default, an index that has the name hides the later ones; its files start at `first`.
 * One with only wheels, such as the farm's own, does not hide a file whose hash is known.
 */
static bool hides_the_rest(const struct search *search, size_t first)
{
    for (size_t i = first; i < search->listing.count; i++)
        if (!search->release->sha256 || !search->listing.files[i].wheel)
            return true;
    return false;
}

static bool ask(struct search *search, const struct indexes *indexes, struct cancel *cancel,
                struct error *err)
{
    const char *name = search->release->name;
    AUTO(strvec) named = {0}, urls = {0}, asked = {0};
    list_indexes(indexes, name, &named);
    strvec_extend(&urls, &indexes->find_links);
    strvec_extend(&urls, &named);
    for (size_t i = 0; i < urls.count && !search->best && !search->hidden; i++) {
        const char *url = urls.items[i];
        bool is_link = i < indexes->find_links.count;
        bool flat = is_link || indexes_has_option(indexes, url, INDEX_FLAT);
        size_t first = search->listing.count;
        if (!listing_add(indexes, url, flat, name, cancel, &search->listing, err))
            return false;
        search->best = choose(search);
        search->hidden =
            !is_link && !indexes->strategy && i + 1 < urls.count && hides_the_rest(search, first);
        strvec_take(&asked, url_public(url));
    }
    search->places = asked.count ? strvec_join(&asked, ", ")
                                 : xstrdup("any place: the settings turn off every index");
    return true;
}

static int compare_versions(const void *a, const void *b)
{
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

/* The versions around the wanted one that have an sdist, oldest first; NULL if none has. */
static char *nearest_sdists(const struct search *search)
{
    AUTO(strvec) all = {0};
    for (size_t i = 0; i < search->listing.count; i++)
        if (!search->listing.files[i].wheel)
            strvec_push(&all, search->listing.files[i].version);
    if (!all.count)
        return NULL;
    qsort(all.items, all.count, sizeof(*all.items), compare_versions);
    AUTO(strvec) versions = {0};
    size_t older = 0;
    for (size_t i = 0; i < all.count; i++) {
        if (i && str_equal(all.items[i], all.items[i - 1]))
            continue;
        strvec_push(&versions, all.items[i]);
        older += strverscmp(all.items[i], search->release->version) < 0;
    }
    AUTO(strvec) shown = {0};
    for (size_t i = older - MIN(older, NEIGHBOURS); i < MIN(versions.count, older + NEIGHBOURS);
         i++)
        strvec_push(&shown, versions.items[i]);
    return strvec_join(&shown, ", ");
}

static bool has_wheels(const struct search *search)
{
    for (size_t i = 0; i < search->listing.count; i++)
        if (is_of_release(search, &search->listing.files[i], true))
            return true;
    return false;
}

static bool no_sdist(const struct search *search, struct error *err)
{
    const struct release *release = search->release;
    error_set(err, ERROR_INVALID, "there is no sdist of %s %s", release->name, release->version);
    if (!search->listing.count) {
        error_cause(err, "no package of that name is listed at %s", search->places);
        return error_hint(err, "check the name; " OTHER_SOURCES);
    }
    error_cause(err, "%s at %s",
                has_wheels(search) ? "that release has only wheels" : "there is no such release",
                search->places);
    if (search->hidden)
        return error_hint(err, "as in uv, the first index that has a name hides the others; "
                               "UV_INDEX_STRATEGY=" STRATEGY_FIRST_MATCH " asks them too");
    AUTO_FREE char *nearest = nearest_sdists(search);
    if (!nearest)
        return error_hint(err, "no release of it has one; " OTHER_SOURCES);
    return error_hint(err, "the nearest releases with one: %.300s; or " OTHER_SOURCES, nearest);
}

bool sdist_find(const struct indexes *indexes, const struct release *release, struct cancel *cancel,
                struct strvec *urls, char **sha256, struct error *err)
{
    AUTO(search) search = {release};
    if (!ask(&search, indexes, cancel, err))
        return false;
    if (!search.best)
        return no_sdist(&search, err);
    strvec_push(urls, search.best->url);
    *sha256 = xstrdup(search.best->sha256);
    return true;
}

bool wheel_find(const struct indexes *indexes, const struct release *release, struct cancel *cancel,
                struct strvec *urls, struct error *err)
{
    AUTO(search) search = {release, .wheel = true};
    if (!ask(&search, indexes, cancel, err))
        return false;
    for (size_t i = 0; i < search.listing.count; i++) {
        const struct listed_file *file = &search.listing.files[i];
        if (search.best ? file == search.best : !file->sha256 && is_of_release(&search, file, true))
            strvec_push(urls, file->url);
    }
    if (urls->count)
        return true;
    error_set(err, ERROR_INVALID, "there is no wheel of %s %s with the sha256 %s", release->name,
              release->version, release->sha256);
    return error_cause(err, "%s listed at %s", has_wheels(&search) ? "only others are" : "none is",
                       search.places);
}
