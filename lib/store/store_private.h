/* What store.c, links.c, resume.c and upkeep.c share. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "lib/base/map.h"
#include "lib/store/checks.h"
#include "lib/store/layout.h"
#include "lib/store/small_blobs.h"
#include "lib/store/store.h"

struct store {
    enum store_mode mode;
    struct small_blobs *small; /* NULL in a cache, where every blob must be a file to link to */
    struct layout layout;
    atomic_ulong next_temp;
    struct checks checks;

    pthread_mutex_t uses_mutex;
    struct map uses; /* see store_take_uses() */
    atomic_uint_fast64_t added_bytes;
};

struct upload {
    struct store *store;
    struct digest declared;
    bool executable;
    struct hasher hasher;
    char *temp_path;    /* NULL once it is in the store */
    char *partial_path; /* its second name, if it has one; see resume.h */
    int fd;
};

char *blob_path(const struct store *store, const struct digest *digest, bool executable);
bool is_row(const struct store *store, const struct digest *digest);
bool read_row(struct store *store, const struct digest *digest, struct strbuf *out,
              struct error *err);

/* Removes the file if its bytes, whose digest is `actual`, are damaged. */
bool check_file(const char *path, const struct digest *wanted, const struct digest *actual,
                struct error *err);

/* Hashes the file at `path`, which is the blob's file `name` or a link to it, and notes the check.
 */
bool verify_file(struct store *store, const char *path, const char *name,
                 const struct digest *digest, struct error *err);

/* Comes before the look at the blob: after it, store_evict() leaves the blob alone. */
void note_use(struct store *store, const struct digest *digest);
