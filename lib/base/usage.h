/* What processes and folders use of the machine, as far as a user without privileges can see. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* The least that a file counts for, so that empty ones cannot use up a disk's inodes. */
enum {
    USAGE_FILE_BYTES = 4096
};

struct usage {
    uint64_t threads;
    uint64_t memory_bytes;  /* without the pages of files on a disk */
    uint64_t deleted_bytes; /* of files on a disk that are still open */
};

/*
 * Adds a process and its descendants. A quick look counts a page once for each process that shares
 * it, and misses what is only held by a descriptor. A thorough one takes some milliseconds for each
 * GB. It stops once there are more than `most_threads`, unless that is 0.
 */
void usage_add_processes(struct usage *usage, pid_t root, bool thorough, uint64_t most_threads);

/* Of a folder's files. False if a part of it could not be read. */
bool usage_of_folder(const char *dir, uint64_t *bytes);

/* Of the whole file system that holds a folder. */
struct disk_usage {
    uint64_t used_bytes, free_bytes;
};
struct disk_usage usage_of_disk(const char *dir);
