/*
 * A store's folder:
 *   layout         the version of this arrangement; its lock orders layout_init() calls
 *   blobs/AB/HEX   a blob, read-only, with STORE_MTIME; HEX.x is its executable copy
 *   small.db       in a durable store, the small blobs; their files, if any, are only copies
 *   incoming/NAME  one open store's unfinished files, locked for as long as it is open
 *   partial/NAME   the start of a blob whose transfer may be resumed
 */
#pragma once

#include <pthread.h>
#include <stdint.h>

#include "lib/base/error.h"

struct layout {
    char *blobs, *incoming, *partial;
    int incoming_lock; /* -1 until that folder is made */
    pthread_mutex_t mutex;
};

/* Makes what is missing, and refuses another version. Release it after an error too. */
bool layout_init(struct layout *layout, const char *dir, struct error *err);
void layout_release(struct layout *layout);

/* Removes the partial blobs that have not grown for a day, and all but the newest 64. */
void layout_prune(const struct layout *layout);

/*
 * Refuses to take a disk's last few megabytes, in which the coordinator must still be able to end
 * builds and collect. Partial blobs give way first. It comes before each use of `incoming`.
 */
bool layout_check_room(struct layout *layout, uint64_t bytes, struct error *err);

/* The same question, which frees nothing. Sets `room` to what is free, if that is known. */
bool layout_has_room(const struct layout *layout, uint64_t bytes, uint64_t *room);
