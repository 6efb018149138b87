/*
 * Reads files in folders that a build may change at any moment. It could put a symlink, a FIFO or
 * an endless file in the place of what was looked at before, so every check is made on the open
 * file. Paths are absolute and normal; one that passes through a symlink fails with ELOOP.
 */
#pragma once

#include <sys/stat.h>

#include "lib/base/digest.h"
#include "lib/base/strbuf.h"

/* The most that is hashed of one file. A sparse one of any size costs its maker nothing. */
#define NOFOLLOW_MOST_BYTES (UINT64_C(16) << 30)

/* Opens a regular file for reading, and fills `st`. Otherwise -1, with errno set. */
int nofollow_open(const char *path, struct stat *st);

/* lstat(), with errno set on failure. If it is a symlink, the caller frees `target`. */
bool nofollow_stat(const char *path, struct stat *st, char **target);

/* Like file_read(). */
bool nofollow_read(const char *path, size_t limit, struct strbuf *out, struct error *err);

/* Like digest_of_file(). */
bool nofollow_digest(const char *path, struct digest *digest, struct error *err);
