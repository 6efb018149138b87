/*
 * A durable store's small blobs, as rows of one SQLite file. A compile names thousands of headers;
 * as files, each costs a dozen system calls and a sync of its own, and here a whole batch costs one
 * sync. Thread-safe, for one process at a time. Checking the bytes is left to the store.
 */
#pragma once

#include "lib/base/json.h"
#include "lib/base/strbuf.h"
#include "lib/store/blob_list.h"

enum {
    SMALL_BLOB_BYTES = 128 << 10
};

struct small_blobs;

/* Before it is opened. If a damaged file was set aside, saves its rows and sets `report`. */
bool small_blobs_salvage(const char *path, json_t **report, struct error *err);

struct small_blobs *small_blobs_open(const char *path, struct error *err);
void small_blobs_free(struct small_blobs *small);

bool small_blobs_has(struct small_blobs *small, const struct digest *digest);

/* Appends the blob's bytes to `out`, if it is there. */
bool small_blobs_read(struct small_blobs *small, const struct digest *digest, struct strbuf *out,
                      bool *found, struct error *err);

/* All of them or none. Their bytes are in memory. */
bool small_blobs_put(struct small_blobs *small, const struct blob_list *blobs, struct error *err);

bool small_blobs_remove(struct small_blobs *small, const struct blob_list *blobs,
                        struct error *err);

/* Adds blobs that have only a digest. */
bool small_blobs_list(struct small_blobs *small, struct blob_list *blobs, struct error *err);

/* Of the file's structure. A file that was found damaged is set aside when it is closed. */
bool small_blobs_check(struct small_blobs *small, struct error *err);
bool small_blobs_are_damaged(struct small_blobs *small);
