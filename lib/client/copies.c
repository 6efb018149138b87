#include "lib/client/copies.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <glob.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/machine.h"
#include "lib/base/path.h"
#include "lib/base/str.h"
#include "lib/store/size.h"

#define LOCK_NAME "copies.lock" /* its mtime is that of the last trim */
#define ENVIRONMENTS "driver/environments/"

enum {
    TRIM_PERIOD_S = 600
};

/* Whoever uses a copy moves its ctime. Locks and notes, which are no folders, stay. */
static const char *const PLACES[] = {
    "store/blobs/*/*", "sources/shelf-*/*/", "sources/git-objects-*/", "sources/scratch/*/",
    "scratch/*/",      ENVIRONMENTS "*/",    "driver/toolchains/*/",
};

struct copy {
    char *path;
    int64_t used_ns;
    uint64_t bytes;
    bool is_folder, is_environment;
};

struct copies {
    struct copy *items;
    size_t count;
    uint64_t bytes;
};

static void copies_release(struct copies *copies)
{
    for (size_t i = 0; i < copies->count; i++)
        free(copies->items[i].path);
    free(copies->items);
}

static int lock_folder(const char *dir, int operation)
{
    AUTO_FREE char *path = path_join(dir, LOCK_NAME);
    AUTO_CLOSE int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    return fd >= 0 && TEMP_FAILURE_RETRY(flock(fd, operation)) == 0 ? MOVE_FD(fd) : -1;
}

int copies_hold(const char *dir)
{
    struct error ignored;
    return dir_make(dir, &ignored) ? lock_folder(dir, LOCK_SH) : -1;
}

static char *limit_path(void)
{
    AUTO_FREE char *home = machine_farm_home();
    return path_join(home, "limit");
}

uint64_t copies_limit(void)
{
    AUTO_FREE char *path = limit_path();
    AUTO(strbuf) text = {0};
    struct error ignored;
    uint64_t limit;
    bool set = file_read(path, 32, &text, &ignored) && text.length &&
               str_to_u64(str_trim(text.data), &limit);
    return (set ? limit : DEFAULT_CACHE_LIMIT) / 2;
}

bool copies_note_cache_limit(uint64_t limit, struct error *err)
{
    AUTO_FREE char *path = limit_path();
    AUTO_FREE char *text = str_format("%llu\n", (unsigned long long)limit);
    return file_write(path, text, strlen(text), 0644, err);
}

/* Environments share files by hard links. */
static bool is_first_link(const struct stat *st, struct map *seen)
{
    if (st->st_nlink == 1)
        return true;
    AUTO_FREE char *key = str_format("%jx/%jx", (uintmax_t)st->st_dev, (uintmax_t)st->st_ino);
    bool first = !map_has(seen, key);
    map_put(seen, key, NULL);
    return first;
}

static uint64_t measure_folder(char *path, struct map *seen)
{
    uint64_t bytes = 0;
    FTS *walk = fts_open((char *[]){path, NULL}, FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV, NULL);
    for (const FTSENT *entry; walk && (entry = fts_read(walk));)
        if (entry->fts_info == FTS_F && is_first_link(entry->fts_statp, seen))
            bytes += (uint64_t)entry->fts_statp->st_size;
    if (walk)
        fts_close(walk);
    return bytes;
}

/* Takes over `path`. */
static void add_copy(struct copies *copies, char *path, bool is_environment)
{
    struct stat st;
    if (lstat(path, &st) != 0 || !(S_ISDIR(st.st_mode) || S_ISREG(st.st_mode))) {
        free(path);
        return;
    }
    bool is_folder = S_ISDIR(st.st_mode);
    struct copy copy = {path, st.st_ctim.tv_sec * INT64_C(1000000000) + st.st_ctim.tv_nsec,
                        (uint64_t)st.st_size, is_folder, is_environment};
    *ARRAY_PUSH(copies->items, copies->count) = copy;
}

static void find_copies(const char *dir, const char *place, struct copies *copies)
{
    AUTO(strbuf) pattern = {0};
    for (const char *at = dir; *at; at++)
        strbuf_addf(&pattern, "%s%c", strchr("\\*?[", *at) ? "\\" : "", *at);
    strbuf_addf(&pattern, "/%s", place);
    glob_t found = {0};
    if (glob(pattern.data, GLOB_NOSORT, NULL, &found) == 0)
        for (char **path = found.gl_pathv; *path; path++)
            add_copy(copies, xstrndup(*path, strlen(*path) - str_ends(*path, "/")),
                     str_starts(place, ENVIRONMENTS));
    globfree(&found);
}

static int by_last_use(const void *a, const void *b)
{
    int64_t first = ((const struct copy *)a)->used_ns, second = ((const struct copy *)b)->used_ns;
    return (first > second) - (first < second);
}

/* Oldest first. A shared file counts for the last of its folders to go, which alone frees it. */
static void survey_copies(const char *dir, struct copies *copies)
{
    for (size_t i = 0; i < COUNT_OF(PLACES); i++)
        find_copies(dir, PLACES[i], copies);
    if (copies->count)
        qsort(copies->items, copies->count, sizeof(*copies->items), by_last_use);
    AUTO(map) seen = {0};
    for (size_t i = copies->count; i--;) {
        struct copy *copy = &copies->items[i];
        if (copy->is_folder)
            copy->bytes = measure_folder(copy->path, &seen);
        copies->bytes += copy->bytes;
    }
}

/* A folder that is there counts as complete, so it loses its name first. */
static bool remove_copy(const struct copy *copy, struct error *err)
{
    if (!copy->is_folder)
        return unlink(copy->path) == 0 || errno == ENOENT ||
               error_errno(err, "removing %s", copy->path);
    AUTO_FREE char *aside = str_format("%s.old", copy->path);
    return dir_remove(aside, err) &&
           dir_remove(rename(copy->path, aside) == 0 ? aside : copy->path, err);
}

/* On a disk that others have filled, copies leave a quarter of what remains for the work itself. */
static uint64_t fit_to_disk(const char *dir, uint64_t limit, uint64_t bytes)
{
    struct statvfs disk;
    if (statvfs(dir, &disk) != 0 || !disk.f_blocks)
        return limit;
    uint64_t share = (bytes + (uint64_t)disk.f_bavail * disk.f_frsize) / 4 * 3;
    return share < limit ? share : limit;
}

static bool trim(const char *dir, uint64_t limit, bool unasked, struct copies_tally *tally,
                 struct error *err)
{
    AUTO(copies) copies = {0};
    survey_copies(dir, &copies);
    tally->bytes_before += copies.bytes;
    tally->bytes += copies.bytes;
    if (unasked)
        limit = fit_to_disk(dir, limit, copies.bytes);
    if (copies.bytes <= limit)
        return true;
    AUTO_CLOSE int lock = lock_folder(dir, LOCK_EX | LOCK_NB);
    if (lock < 0) {
        tally->busy |= errno == EWOULDBLOCK;
        return errno == EWOULDBLOCK || error_errno(err, "locking %s", dir);
    }

    size_t spared = SIZE_MAX;
    for (size_t i = 0; unasked && i < copies.count; i++)
        if (copies.items[i].is_environment)
            spared = i;
    if (spared != SIZE_MAX)
        copies.bytes -= copies.items[spared].bytes;
    for (size_t i = 0; i < copies.count && copies.bytes > limit; i++) {
        if (i == spared)
            continue;
        if (!remove_copy(&copies.items[i], err))
            return false;
        copies.bytes -= copies.items[i].bytes;
        tally->bytes -= copies.items[i].bytes;
    }
    return true;
}

bool copies_trim(const char *dir, uint64_t limit, struct copies_tally *tally, struct error *err)
{
    return trim(dir, limit, false, tally, err);
}

bool copies_keep_within(const char *dir, uint64_t limit)
{
    AUTO_CLOSE int idle = lock_folder(dir, LOCK_EX | LOCK_NB);
    struct stat st;
    /* Others may start while we measure. */
    if (idle < 0 || fstat(idle, &st) != 0 || flock(idle, LOCK_UN) != 0 ||
        llabs(clock_wall_ms() / 1000 - st.st_mtime) < TRIM_PERIOD_S)
        return false;
    struct copies_tally tally = {0};
    struct error err;
    if (!trim(dir, limit, true, &tally, &err))
        log_warning("%s", err.message);
    return !tally.busy && futimens(idle, NULL) == 0;
}

bool copies_audit(const char *dir, struct store_audit *audit, struct error *err)
{
    AUTO_FREE char *path = path_join(dir, "store");
    if (!dir_exists(path))
        return true;
    AUTO_PTR(store) store = store_open(path, STORE_CACHE, err);
    return store && store_audit(store, audit, err);
}
