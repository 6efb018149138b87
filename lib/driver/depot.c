#include "lib/driver/depot.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "lib/base/file.h"
#include "lib/base/path.h"
#include "lib/base/str.h"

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

char *depot_get(const struct build_job *job, const char *place, const char *identity,
                depot_fill *fill, const void *context, struct error *err)
{
    struct digest name = digest_of(identity, strlen(identity));
    AUTO_FREE char *parent = path_join(job->home, place);
    AUTO_FREE char *dir = str_format("%s/%.32s", parent, name.hex);
    utimensat(AT_FDCWD, dir, NULL, 0); /* those that were used last are kept longest */
    if (dir_exists(dir))
        return MOVE(dir);

    AUTO_FREE char *lock_path = str_format("%s.lock", dir);
    AUTO_CLOSE int lock =
        dir_make(parent, err) ? wait_for_lock(lock_path, job->options->cancel, err) : -1;
    if (lock < 0)
        return NULL;
    if (dir_exists(dir))
        return MOVE(dir);
    AUTO_TEMP_DIR char *aside = str_format("%s.new", dir);
    if (!dir_remove(aside, err) || !fill(job, context, aside, err))
        return NULL;
    if (rename(aside, dir) == 0)
        return MOVE(dir);
    error_errno(err, "renaming %s", aside);
    return NULL;
}
