#include "lib/store/reserve.h"

#include <errno.h>
#include <fcntl.h>
#include <sqlite3.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "lib/base/lock.h"
#include "lib/base/mem.h"

enum {
    RESERVE_BYTES = 8 << 20,
    STEP_BYTES = 128 << 10,
    /* A checkpoint takes all that it is given, and may still fail. It must leave the log this. */
    LOG_SHARE_BYTES = RESERVE_BYTES / 2,
};

/* One of SQLite's file systems, with our open(). */
struct wrapped_vfs {
    sqlite3_vfs vfs;
    sqlite3_vfs *base;
};

/* Follows SQLite's own state of an open file. */
struct wrapped_file {
    sqlite3_io_methods methods;
    const sqlite3_io_methods *base;
    off_t floor; /* of the reserve, for this file's writes */
};

/* SQLite's list of file systems belongs to the process, and so does this. */
static struct {
    pthread_mutex_t mutex;
    int fd;
    struct wrapped_vfs wrappers[2];
} reserve = {PTHREAD_MUTEX_INITIALIZER, -1};

static off_t held_bytes(void)
{
    struct stat st;
    return fstat(reserve.fd, &st) == 0 ? st.st_size : 0;
}

static bool disk_has(off_t bytes)
{
    struct statvfs disk;
    return fstatvfs(reserve.fd, &disk) == 0 &&
           (!disk.f_blocks || (uint64_t)disk.f_bavail * disk.f_frsize >= (uint64_t)bytes);
}

/* Some file systems reuse the blocks only after the sync. */
static bool give_step(off_t floor)
{
    LOCK(&reserve.mutex);
    off_t size = held_bytes() - STEP_BYTES;
    return size >= floor && ftruncate(reserve.fd, size) == 0 && fsync(reserve.fd) == 0;
}

void reserve_refill(void)
{
    LOCK(&reserve.mutex);
    off_t missing = RESERVE_BYTES - held_bytes();
    if (missing > 0 && disk_has(missing + STEP_BYTES))
        posix_fallocate(reserve.fd, RESERVE_BYTES - missing, missing);
}

static bool lacked_room(int status)
{
    return status == SQLITE_FULL ||
           ((status & 0xff) == SQLITE_IOERR && (errno == ENOSPC || errno == EDQUOT));
}

static int write_file(sqlite3_file *file, const void *data, int length, sqlite3_int64 offset)
{
    const struct wrapped_file *ours = CONTAINER_OF(file->pMethods, struct wrapped_file, methods);
    int status;
    do
        status = ours->base->xWrite(file, data, length, offset);
    while (lacked_room(status) && give_step(ours->floor));
    return status;
}

static int map_shared_memory(sqlite3_file *file, int region, int size, int extend,
                             void volatile **address)
{
    const struct wrapped_file *ours = CONTAINER_OF(file->pMethods, struct wrapped_file, methods);
    int status;
    do
        status = ours->base->xShmMap(file, region, size, extend, address);
    while (lacked_room(status) && give_step(0));
    return status;
}

static int open_file(sqlite3_vfs *vfs, const char *name, sqlite3_file *file, int flags,
                     int *out_flags)
{
    sqlite3_vfs *base = CONTAINER_OF(vfs, struct wrapped_vfs, vfs)->base;
    int status = base->xOpen(base, name, file, flags, out_flags);
    if (status != SQLITE_OK || !(flags & (SQLITE_OPEN_MAIN_DB | SQLITE_OPEN_WAL)))
        return status;
    struct wrapped_file *ours = (void *)((char *)file + base->szOsFile);
    *ours = (struct wrapped_file){*file->pMethods, file->pMethods,
                                  flags & SQLITE_OPEN_WAL ? 0 : LOG_SHARE_BYTES};
    ours->methods.xWrite = write_file;
    ours->methods.xShmMap = map_shared_memory;
    file->pMethods = &ours->methods;
    return SQLITE_OK;
}

/* Each wrapper hides the file system of its name, and the last becomes the default. */
static void register_wrappers(void)
{
    static const char *const NAMES[COUNT_OF(reserve.wrappers)] = {"unix-excl", "unix"};
    for (size_t i = 0; i < COUNT_OF(NAMES); i++) {
        struct wrapped_vfs *wrapper = &reserve.wrappers[i];
        wrapper->base = sqlite3_vfs_find(NAMES[i]);
        wrapper->vfs = *wrapper->base;
        wrapper->vfs.szOsFile += (int)sizeof(struct wrapped_file);
        wrapper->vfs.xOpen = open_file;
        sqlite3_vfs_register(&wrapper->vfs, true);
    }
}

bool reserve_open(const char *path, struct error *err)
{
    reserve.fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (reserve.fd < 0)
        return error_errno(err, "%s", path);
    register_wrappers();
    reserve_refill();
    if (!disk_has(STEP_BYTES / 2))
        give_step(0);
    return true;
}
