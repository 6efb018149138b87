/*
 * Keeps the cache within its limit, in rounds, one at a time. Builds go on meanwhile. A round
 * spares whatever was asked for since the oldest running build or Hold call began, so a blob that
 * a caller was told of stays for as long as that caller may count on it.
 */
#pragma once

#include <stdatomic.h>

#include "coordinator/pins.h"
#include "lib/rpc/server.h"

struct coordinator;

/* {0} is ready to use. */
struct collector {
    struct list holds, graces, rounds;
    struct map pins_by_lease; /* those that are open */
    bool busy;
    bool due; /* the size should be looked at, even if no blob was added */
    uint64_t quiet_ms;
    atomic_uint lost_blobs; /* reads that found a blob damaged or gone; any thread */
};

/* Between these two calls, nothing that was used since that time is collected. */
struct hold {
    int64_t since_ms;
    struct link link;
};

void collector_hold(struct coordinator *co, struct hold *hold);
void collector_unhold(struct coordinator *co, struct hold *hold);

/* Any thread. A caller's read of a blob has failed so. */
void collector_note_failed_read(struct coordinator *co, const struct error *failure);

void collector_tick(struct coordinator *co, uint64_t elapsed_ms);

/* Saves the times of use that are only in memory. */
void collector_stop(struct coordinator *co);

void handle_hold(void *context, struct call *call, const void *request);
void handle_collect(void *context, struct call *call, const void *request);
void handle_verify_cache(void *context, struct call *call, const void *request);
