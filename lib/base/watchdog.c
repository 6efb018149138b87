#include "lib/base/watchdog.h"

#include "lib/base/clock.h"
#include "lib/base/lock.h"
#include "lib/base/mem.h"
#include "lib/base/str.h"

enum {
    THOROUGH_MS = 2000,
    WALK_MS = 60000,
    PAUSE_FACTOR = 20, /* after a look of 1 ms comes a pause of at least 20 */
};

void watchdog_init(struct watchdog *watchdog, const struct limits *limits, struct cancel *outer)
{
    int64_t now = clock_steady_ms();
    *watchdog = (struct watchdog){.limits = *limits,
                                  .passed = LIMIT_COUNT,
                                  .working = 1,
                                  .next_look_ms = now + WATCHDOG_LOOK_MS,
                                  .next_thorough_ms = now + THOROUGH_MS,
                                  .next_walk_ms = now + THOROUGH_MS};
    cancel_hook_chain(outer, &watchdog->hook, &watchdog->cancel);
    watchdog->cancel.watchdog = watchdog;
}

void watchdog_release(struct watchdog *watchdog)
{
    if (!watchdog)
        return;
    cancel_hook_release(&watchdog->hook);
    free(watchdog->roots);
    free(watchdog->dir);
}

void watchdog_set_folder(struct watchdog *watchdog, const char *dir)
{
    if (!watchdog)
        return;
    LOCK(&watchdog->looking);
    str_assign_copy(&watchdog->dir, dir);
    watchdog->disk_bytes = usage_of_disk(dir).used_bytes;
}

void watchdog_set_optional(struct watchdog *watchdog, struct cancel *optional)
{
    if (!watchdog)
        return;
    LOCK(&watchdog->mutex);
    watchdog->optional = optional;
}

bool watchdog_is_past(const struct watchdog *watchdog, enum limit limit, uint64_t value)
{
    return watchdog->limits.of[limit] && value > watchdog->limits.of[limit];
}

static bool keep_within(struct watchdog *watchdog, enum limit limit, uint64_t value)
{
    if (!watchdog_is_past(watchdog, limit, value))
        return true;
    if (!cancel_fired(&watchdog->cancel))
        watchdog->passed = limit;
    cancel_fire(&watchdog->cancel);
    return false;
}

void watchdog_note_work(struct watchdog *watchdog, int change)
{
    if (!watchdog)
        return;
    watchdog->active_ms = clock_steady_ms();
    watchdog->working += change;
}

bool watchdog_note_output(struct watchdog *watchdog, size_t bytes)
{
    watchdog_note_work(watchdog, 0);
    return !watchdog ||
           watchdog_allows_output(watchdog, atomic_fetch_add(&watchdog->printed, bytes) + bytes);
}

bool watchdog_allows_output(struct watchdog *watchdog, size_t bytes)
{
    return !watchdog || keep_within(watchdog, LIMIT_OUTPUT, bytes);
}

void watchdog_add_process(struct watchdog *watchdog, pid_t pid)
{
    if (!watchdog)
        return;
    LOCK(&watchdog->mutex);
    *ARRAY_PUSH(watchdog->roots, watchdog->root_count) = pid;
}

void watchdog_remove_process(struct watchdog *watchdog, pid_t pid)
{
    if (!watchdog)
        return;
    LOCK(&watchdog->mutex);
    for (size_t i = 0; i < watchdog->root_count; i++)
        if (watchdog->roots[i] == pid)
            watchdog->roots[i] = watchdog->roots[--watchdog->root_count];
}

/* 0 after the last. The mutex is not held during a look, so that no process waits to start. */
static pid_t root_at(struct watchdog *watchdog, size_t index)
{
    LOCK(&watchdog->mutex);
    return index < watchdog->root_count ? watchdog->roots[index] : 0;
}

static struct usage measure(struct watchdog *watchdog, bool thorough)
{
    struct usage usage = {0};
    pid_t root;
    for (size_t i = 0; (root = root_at(watchdog, i)); i++)
        usage_add_processes(&usage, root, thorough, watchdog->limits.of[LIMIT_PROCESSES]);
    return usage;
}

static bool stop_optional(struct watchdog *watchdog)
{
    LOCK(&watchdog->mutex);
    bool runs = watchdog->optional && !cancel_fired(watchdog->optional);
    cancel_fire(watchdog->optional);
    return runs;
}

static void look_at_processes(struct watchdog *watchdog, int64_t now)
{
    struct usage usage = measure(watchdog, false);
    bool crowded = watchdog_is_past(watchdog, LIMIT_PROCESSES, usage.threads);
    if (!crowded && (watchdog_is_past(watchdog, LIMIT_MEMORY, usage.memory_bytes) ||
                     now >= watchdog->next_thorough_ms)) {
        usage = measure(watchdog, true);
        watchdog->deleted_bytes = usage.deleted_bytes;
        watchdog->next_thorough_ms = now + THOROUGH_MS + (clock_steady_ms() - now) * PAUSE_FACTOR;
    }
    if ((crowded || watchdog_is_past(watchdog, LIMIT_MEMORY, usage.memory_bytes)) &&
        stop_optional(watchdog))
        return;
    keep_within(watchdog, LIMIT_PROCESSES, usage.threads);
    keep_within(watchdog, LIMIT_MEMORY, usage.memory_bytes);
}

/*
 * A walk costs as much as the folder has files. So it waits until the whole file system has grown
 * by enough to pass the limit, or for a minute, since what others delete can hide that growth.
 */
static void look_at_disk(struct watchdog *watchdog, int64_t now)
{
    uint64_t used = usage_of_disk(watchdog->dir).used_bytes;
    watchdog->growth_bytes += used > watchdog->disk_bytes ? used - watchdog->disk_bytes : 0;
    watchdog->disk_bytes = used;
    uint64_t most = watchdog->dir_bytes + watchdog->growth_bytes;
    if (watchdog_is_past(watchdog, LIMIT_DISK, most) || now >= watchdog->next_walk_ms) {
        uint64_t found;
        /* What is hidden from us may be all of the growth. */
        bool whole = usage_of_folder(watchdog->dir, &found);
        watchdog->dir_bytes = whole || found > most ? found : most;
        watchdog->growth_bytes = 0;
        watchdog->next_walk_ms = now + WALK_MS;
    }
    keep_within(watchdog, LIMIT_DISK, watchdog->dir_bytes + watchdog->deleted_bytes);
}

void watchdog_look(struct watchdog *watchdog)
{
    if (!watchdog || pthread_mutex_trylock(&watchdog->looking) != 0)
        return;
    int64_t now = clock_steady_ms();
    if (now >= watchdog->next_look_ms && !cancel_fired(&watchdog->cancel)) {
        if (!watchdog->working && now > watchdog->active_ms)
            keep_within(watchdog, LIMIT_SILENCE,
                        (uint64_t)(now - watchdog->active_ms + 999) / 1000);
        look_at_processes(watchdog, now);
        if (watchdog->dir)
            look_at_disk(watchdog, now);
        int64_t end = clock_steady_ms(), pause = (end - now) * PAUSE_FACTOR;
        watchdog->next_look_ms = end + (pause < WATCHDOG_LOOK_MS ? WATCHDOG_LOOK_MS
                                        : pause > THOROUGH_MS    ? THOROUGH_MS
                                                                 : pause);
    }
    pthread_mutex_unlock(&watchdog->looking);
}

bool watchdog_check(const struct watchdog *watchdog, const char *what, struct error *err)
{
    enum limit passed = watchdog ? watchdog->passed : LIMIT_COUNT;
    return passed == LIMIT_COUNT || limit_error(err, what, passed, watchdog->limits.of[passed]);
}
