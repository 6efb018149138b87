#include "lib/store/hold.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/lock.h"
#include "lib/base/map.h"
#include "lib/base/mem.h"

struct holds {
    pthread_mutex_t mutex;
    struct map folders; /* to their descriptors */
};

static void close_held(void *fd)
{
    close((int)(intptr_t)fd);
}

struct holds *holds_new(void)
{
    struct holds *holds = NEW(struct holds);
    holds->folders.free_value = close_held;
    return holds;
}

void holds_free(struct holds *holds)
{
    if (holds)
        map_release(&holds->folders);
    free(holds);
}

/* The trimmer renames a folder before it unlocks it, so the name is checked afterwards. */
static int lock_folder(const char *dir, int operation)
{
    AUTO_CLOSE int fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat locked, named;
    bool held = fd >= 0 && TEMP_FAILURE_RETRY(flock(fd, operation)) == 0 &&
                fstat(fd, &locked) == 0 && stat(dir, &named) == 0 && locked.st_ino == named.st_ino;
    return held ? MOVE_FD(fd) : -1;
}

int hold_folder(const char *dir)
{
    return lock_folder(dir, LOCK_SH);
}

bool holds_add(struct holds *holds, const char *dir)
{
    int fd = hold_folder(dir);
    if (fd < 0)
        return false;
    futimens(fd, NULL);
    LOCK(&holds->mutex);
    map_put(&holds->folders, dir, (void *)(intptr_t)fd);
    return true;
}

bool hold_folder_until_exit(const char *dir)
{
    static struct holds of_process = {.folders.free_value = close_held};
    return holds_add(&of_process, dir);
}

int hold_exclude(const char *dir)
{
    return lock_folder(dir, LOCK_EX | LOCK_NB);
}
