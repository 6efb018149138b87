/*
 * Looks actions up in the cache, and stores what a worker needs for those that miss. It works in
 * batches, one at a time, so that one sync serves many steps and a flood leaves the pool free.
 */
#pragma once

#include "coordinator/list.h"
#include "coordinator/work.h"
#include "lib/store/blob_list.h"
#include "proto/reapi.pb-c.h"

struct coordinator;

/* Lives inside whatever it is for. The caller fills the first group of members. */
struct lookup {
    struct digest action;
    struct blob_list blobs; /* taken over; only a miss stores them, so a hit costs no sync */
    void (*done)(struct lookup *lookup, const struct error *failure);

    Reapi__ActionResult *found; /* NULL on a miss; the caller's to free */
    uint64_t wall_ms;
    struct link link;
};

/* {0} is empty. */
struct lookups {
    struct list waiting, batch;
    struct work work;
};

void lookup_start(struct coordinator *co, struct lookup *lookup);
