/*
 * Uploads that outlive a connection, or their process. While one runs, its file has a second name
 * that is made from the digest and the sender, a word without a slash that may be empty. A later
 * upload copies its start from there, so nobody waits for a lock that a half-dead connection holds.
 * The commit checks all bytes, the copied ones too.
 */
#pragma once

#include "lib/store/store.h"

/* How many of the blob's first bytes an unfinished upload holds. */
uint64_t upload_progress(struct store *store, const char *sender, const struct digest *digest);

/* An upload that has its first `offset` bytes; ERROR_INVALID if fewer were kept. */
struct upload *upload_resume(struct store *store, const char *sender, const struct digest *declared,
                             uint64_t offset, struct error *err);

/* In place of upload_free(): what has arrived stays for upload_resume(). */
void upload_suspend(struct upload *upload);

/* upload_add() for a struct expander. */
bool upload_take(void *upload, const void *data, size_t length, struct error *err);
