/*
 * Remembers files' digests by device, inode, size, mtime and ctime, in one file, between runs.
 * A file changed in the last two seconds is hashed every time, since it could change again within
 * one tick of the file system's clock. Thread-safe, and safe for several processes at once.
 */
#pragma once

#include <sys/stat.h>

#include "lib/base/digest.h"
#include "lib/base/mem.h"

struct memo;

struct memo *memo_open(const char *path, struct error *err);
void memo_free(struct memo *memo);
DEFINE_AUTO_PTR(memo)

/*
 * The digest of the regular file whose lstat() gave `st`. `path` is absolute and passes through no
 * symlink. If it does after all, or the file is no longer as `st` says: ERROR_UNAVAILABLE.
 * Threads that ask for one large file at once hash it once.
 */
bool memo_digest(struct memo *memo, const char *path, const struct stat *st, struct digest *digest,
                 struct error *err);

/* Remembers what memo_digest() gave, however new the file: for one that nobody will write again. */
void memo_keep(struct memo *memo, const struct stat *st, const struct digest *digest);
