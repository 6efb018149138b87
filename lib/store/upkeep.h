/* Listing, checking and shrinking a store. Nothing here counts as a use of a blob. */
#pragma once

#include "lib/base/map.h"
#include "lib/store/store.h"

/* Adds every blob, with only its digest. A file that was cut short has the size that it has now. */
bool store_list(struct store *store, struct blob_list *blobs, struct error *err);

struct store_audit {
    uint64_t blobs, damaged;
};

/* Hashes every blob anew, and removes the damaged ones. */
bool store_audit(struct store *store, struct store_audit *audit, struct error *err);

/* A new folder on the store's disk, if `bytes` fit there. After a crash, it is cleared away. */
char *store_make_scratch(struct store *store, uint64_t bytes, struct error *err);

/*
 * No blob of a cache is trimmed until the descriptor is closed. It is for fetching a blob again,
 * which a trim could otherwise take each time between its download and its use.
 */
int store_hold(const struct store *store);

/* The rest is for durable stores. */

/* Whether the file of small blobs has proved damaged. Closing the store sets it aside. */
bool store_is_damaged(struct store *store);

/* What has happened since it was last taken. */
struct store_uses {
    struct map times; /* a digest's text, to the last clock_wall_ms() at which it was asked for */
    uint64_t added_bytes;
};

struct store_uses store_take_uses(struct store *store);

/* Removes these blobs, but for those that were asked for since store_take_uses(). */
bool store_evict(struct store *store, const struct blob_list *blobs, uint64_t *freed_bytes,
                 struct error *err);

/* Whether its disk has that much free, beyond the reserve. */
bool store_has_room(const struct store *store, uint64_t bytes);
