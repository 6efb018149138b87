#include "lib/store/sync.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "lib/base/mem.h"

enum {
    MAX_THREADS = 32,
    PATHS_PER_THREAD = 4,
};

struct group {
    const struct strvec *paths;
    atomic_size_t next;
    atomic_int problem; /* the first errno */
    const char *failed;
};

static void *sync_some(void *context)
{
    struct group *group = context;
    for (size_t i; !group->problem && (i = group->next++) < group->paths->count;) {
        AUTO_CLOSE int fd = open(group->paths->items[i], O_RDONLY | O_CLOEXEC);
        int none = 0;
        if ((fd < 0 || fsync(fd) != 0) &&
            atomic_compare_exchange_strong(&group->problem, &none, errno))
            group->failed = group->paths->items[i];
    }
    return NULL;
}

bool sync_paths(const struct strvec *paths, struct error *err)
{
    struct group group = {.paths = paths};
    pthread_t threads[MAX_THREADS];
    size_t started = 0;
    while (started < MAX_THREADS && started < paths->count / PATHS_PER_THREAD &&
           pthread_create(&threads[started], NULL, sync_some, &group) == 0)
        started++;
    sync_some(&group);
    for (size_t i = 0; i < started; i++)
        pthread_join(threads[i], NULL);
    errno = group.problem;
    return !group.problem || error_errno(err, "syncing %s", group.failed);
}
