#include "lib/driver/depot.h"

#include <errno.h>
#include <fts.h>

#include "lib/base/file.h"
#include "lib/base/path.h"
#include "lib/base/str.h"
#include "lib/store/sync.h"

enum {
    RETRY_MS = 100
};

static int wait_for_lock(const char *path, struct cancel *cancel, struct error *err)
{
    for (;;) {
        int fd = file_lock(path, false, err);
        if (fd >= 0 || err->kind != ERROR_UNAVAILABLE)
            return fd;
        cancel_sleep(cancel, RETRY_MS);
        if (!cancel_check(cancel, err))
            return -1;
    }
}

/* A symlink is synced with its folder. */
static bool sync_tree(char *dir, struct error *err)
{
    FTS *walk = fts_open((char *[]){dir, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    if (!walk)
        return error_errno(err, "reading %s", dir);
    AUTO(strvec) paths = {0};
    for (const FTSENT *entry; (entry = fts_read(walk));)
        if (entry->fts_info != FTS_DP && entry->fts_info != FTS_SL &&
            entry->fts_info != FTS_DEFAULT)
            strvec_push(&paths, entry->fts_path);
    bool complete = !errno || error_errno(err, "reading %s", dir);
    fts_close(walk);
    return complete && sync_paths(&paths, err);
}

char *depot_get(const struct build_job *job, const char *place, const char *identity,
                depot_fill *fill, const void *context, struct error *err)
{
    AUTO_FREE char *scoped =
        str_format("%s%s", job->spec->untrusted ? "untrusted\n" : "", identity);
    struct digest name = digest_of(scoped, strlen(scoped));
    AUTO_FREE char *parent = path_join(job->home, place);
    AUTO_FREE char *dir = str_format("%s/%.32s", parent, name.hex);
    if (holds_add(job->holds, dir))
        return MOVE(dir);

    AUTO_FREE char *lock_path = str_format("%s.lock", dir);
    AUTO_CLOSE int lock =
        dir_make(parent, err) ? wait_for_lock(lock_path, job->options->cancel, err) : -1;
    if (lock < 0)
        return NULL;
    if (holds_add(job->holds, dir))
        return MOVE(dir);
    AUTO_TEMP_DIR char *aside = str_format("%s.new", dir);
    if (!dir_remove(aside, err) || !fill(job, context, aside, err) || !sync_tree(aside, err) ||
        !file_publish(aside, dir, err))
        return NULL;
    if (holds_add(job->holds, dir))
        return MOVE(dir);
    error_set(err, ERROR_SYSTEM, "cannot open %s, which has just been installed", dir);
    return NULL;
}
