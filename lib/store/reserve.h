/*
 * A file that holds some room on a disk for this process's SQLite files. Even deleting rows needs
 * room, for the write-ahead log, so without it a full disk could not be cleaned. When a write finds
 * the disk full, the file shrinks by a step and the write is tried again. Thread-safe.
 */
#pragma once

#include "lib/base/error.h"

/*
 * Once in a process, before it opens a database. On a full disk it gives up a step at once, for the
 * small files that a start writes. The file stays when the process ends.
 */
bool reserve_open(const char *path, struct error *err);

/* Takes back what was given up, if the disk has room for that now. */
void reserve_refill(void);
