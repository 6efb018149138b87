/*
 * A bucket as the second tier of the cache, which coordinators share. What is not here is looked
 * for there, and what is made here is put there. Nothing that goes wrong with it fails a build.
 */
#pragma once

#include "coordinator/list.h"
#include "coordinator/trouble.h"
#include "lib/publish/bucket.h"
#include "proto/farm.pb-c.h"

struct coordinator;

/* The pool needs this many threads more. */
enum {
    TIER_THREADS = 24
};

/* Reading, or writing. After a failure it rests, each time for twice as long. */
struct tier_lane {
    struct list waiting;
    unsigned running, failures;
    uint64_t rest_ms; /* what is left of that */
    struct trouble trouble;
};

/* {0} is none. */
struct tier {
    struct bucket bucket;
    char *scratch;
    struct tier_lane reads, writes;
    struct trouble damage;
    void **connections; /* those that are not in use */
    size_t connection_count;
    uint64_t errands, age_ms;
    struct cancel stop;
    struct memory_of_blobs *present;
};

bool tier_open(struct coordinator *co, struct error *err);
void tier_tick(struct coordinator *co, uint64_t elapsed_ms);
void tier_stop(struct tier *tier);
void tier_release(struct tier *tier);

/* Whether tier_fetch() and tier_share() are of any use now. */
bool tier_reads(const struct coordinator *co);
bool tier_writes(const struct coordinator *co);

/* Lives inside whatever it is for. */
struct tier_fetch {
    const char *kind; /* of a record; NULL for a step's result */
    struct digest key;
    void (*done)(void *context, bool found); /* if so, it is in the cache now, with its blobs */
    void *context;
};

/* `done` comes later. */
void tier_fetch(struct coordinator *co, struct tier_fetch *fetch);

/* Takes over the entry. The build, which may be NULL, does not finish before it has been sent. */
void tier_share(struct coordinator *co, struct build *build, Farm__Entry *entry);
