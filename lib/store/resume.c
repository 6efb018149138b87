#include "lib/store/resume.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/str.h"
#include "lib/store/store_private.h"

static char *partial_path(const struct store *store, const char *sender,
                          const struct digest *digest)
{
    return str_format("%s/%s-%llu-%s", store->layout.partial, digest->hex,
                      (unsigned long long)digest->size, sender);
}

uint64_t upload_progress(struct store *store, const char *sender, const struct digest *digest)
{
    AUTO_FREE char *path = partial_path(store, sender, digest);
    struct stat st;
    return stat(path, &st) == 0 && (uint64_t)st.st_size <= digest->size ? (uint64_t)st.st_size : 0;
}

static bool copy_start(struct upload *upload, const char *path, uint64_t offset, struct error *err)
{
    AUTO_CLOSE int fd = offset ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    char chunk[64 << 10];
    for (uint64_t left = offset; left > 0;) {
        size_t wanted = left < sizeof(chunk) ? left : sizeof(chunk);
        ssize_t got = fd < 0 ? 0 : TEMP_FAILURE_RETRY(read(fd, chunk, wanted));
        if (got <= 0)
            return error_set(err, ERROR_INVALID, "the upload is at offset %llu, not %llu",
                             (unsigned long long)(offset - left), (unsigned long long)offset);
        if (!upload_add(upload, chunk, (size_t)got, err))
            return false;
        left -= (uint64_t)got;
    }
    return true;
}

struct upload *upload_resume(struct store *store, const char *sender, const struct digest *declared,
                             uint64_t offset, struct error *err)
{
    AUTO_FREE char *path = partial_path(store, sender, declared);
    AUTO_PTR(upload) upload = upload_new(store, declared, err);
    if (!upload || !copy_start(upload, path, offset, err))
        return NULL;
    unlink(path);
    layout_prune(&store->layout);
    if (link(upload->temp_path, path) == 0)
        upload->partial_path = MOVE(path);
    return MOVE(upload);
}

void upload_suspend(struct upload *upload)
{
    free(MOVE(upload->partial_path));
    upload_free(upload);
}

bool upload_take(void *upload, const void *data, size_t length, struct error *err)
{
    return upload_add(upload, data, length, err);
}
