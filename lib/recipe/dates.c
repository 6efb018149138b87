#include "lib/recipe/dates.h"

#include "lib/base/file.h"
#include "lib/base/path.h"
#include "lib/base/str.h"
#include "lib/recipe/history.h"

enum {
    MOST_SCRIPT_BYTES = 1 << 20
};

/* What tools that go by dates read, by extension or by whole name. */
static const char *const dated_inputs[] = {
    ".pyx", ".pxd", ".i",  ".y",  ".yy",      ".l",       ".ll",         ".proto",         ".rl",
    ".re",  ".pyf", ".ac", ".mk", "Makefile", "makefile", "GNUmakefile", "CMakeLists.txt",
};

/* What a setup.py that goes by dates itself says. */
static const char *const dated_words[] = {"cythonize", "mtime", "newer(", "newer_group("};

struct dated {
    struct tree_entry *entry;
    int64_t time_ns;
    bool tracked;
};

static bool goes_by_dates(const struct tree_entry *entry)
{
    const char *name = path_base(entry->path), *extension = path_extension(name);
    for (size_t i = 0; i < COUNT_OF(dated_inputs); i++)
        if (str_equal(extension[0] && dated_inputs[i][0] == '.' ? extension : name,
                      dated_inputs[i]))
            return true;
    AUTO(strbuf) text = {0};
    struct error ignored;
    if (!str_equal(name, "setup.py") || !entry->source ||
        !file_read(entry->source, MOST_SCRIPT_BYTES, &text, &ignored))
        return false;
    for (size_t i = 0; i < COUNT_OF(dated_words); i++)
        if (strstr(strbuf_str(&text), dated_words[i]))
            return true;
    return false;
}

static bool list_edited(const struct filter *filter, const char *checkout, struct map *edited,
                        struct error *err)
{
    MAP_EACH (listing, &filter->checked) {
        AUTO_FREE char *own = path_join(listing->key, ".git");
        struct git git = {GIT_READ, listing->key, filter->shelf->cancel};
        if (listing->value &&
            !git_list_changed(&git, file_exists(own) || !checkout ? listing->key : checkout, edited,
                              err))
            return false;
    }
    return true;
}

static int by_time(const void *a, const void *b)
{
    int64_t first = ((const struct dated *)a)->time_ns, second = ((const struct dated *)b)->time_ns;
    return (first > second) - (first < second);
}

/*
 * Edited files follow the unchanged ones. So do untracked ones, unless one of those is newer: such
 * a file may have been generated before a commit or a pull changed what it was made from.
 */
static void assign(struct dated *files, size_t count, int64_t newest_unchanged_ns)
{
    qsort(files, count, sizeof(*files), by_time);
    int64_t rank = 0;
    for (size_t i = 0; i < count; i++) {
        rank += !i || files[i].time_ns != files[i - 1].time_ns;
        bool earlier = !files[i].tracked && files[i].time_ns < newest_unchanged_ns;
        files[i].entry->mtime = SOURCE_EPOCH + rank - (earlier ? WALK_MOST_ENTRIES + 1 : 0);
    }
}

bool dates_assign(const struct filter *filter, const char *checkout, struct tree *tree,
                  struct error *err)
{
    bool needed = false;
    for (size_t i = 0; !needed && i < tree->count; i++)
        needed = goes_by_dates(&tree->entries[i]);
    AUTO(map) edited = {0};
    if (!needed || !list_edited(filter, checkout, &edited, err))
        return !needed;

    AUTO_FREE struct dated *files = xcalloc(tree->count, sizeof(*files));
    size_t count = 0;
    int64_t newest_unchanged_ns = INT64_MIN;
    for (struct tree_entry *entry = tree->entries; entry < tree->entries + tree->count; entry++) {
        struct stat st;
        if (!entry->source || path_is_history(entry->path) || lstat(entry->source, &st) != 0)
            continue;
        int64_t time_ns = st.st_mtim.tv_sec * 1000000000 + st.st_mtim.tv_nsec;
        bool tracked = filter_is_tracked(filter, entry->source);
        if (!tracked || map_has(&edited, entry->source))
            files[count++] = (struct dated){entry, time_ns, tracked};
        else if (time_ns > newest_unchanged_ns)
            newest_unchanged_ns = time_ns;
    }
    assign(files, count, newest_unchanged_ns);
    return true;
}
