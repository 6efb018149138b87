/*
 * Which of a store's files this process has found intact, so that it need not hash them at each
 * use. A check of a copy holds until the file's ctime moves. Making or removing a hard link moves
 * the ctime too, so a file that steps link to is watched with inotify instead, which reports every
 * write by any name, also one that is undone or that restores the mtime. Thread-safe.
 */
#pragma once

#include <pthread.h>
#include <sys/stat.h>

#include "lib/base/map.h"

/* Set `of_copies`, and leave the rest zeroed. */
struct checks {
    bool of_copies;
    pthread_mutex_t mutex;
    struct map files;   /* a blob's file name, to its last check */
    struct map watches; /* by inotify's number */
    int inotify;        /* 0 until a file is watched */
};

/* With no watch left. */
void checks_release(struct checks *checks);

/* `st` is from before the bytes were read, or NULL for a blob that is no file. */
void checks_note(struct checks *checks, const char *name, const struct stat *st);
bool checks_has(struct checks *checks, const char *name);

/* Whether the file that gave `st` needs no hashing. */
bool checks_hold(struct checks *checks, const char *name, const struct stat *st);

/* One for all the users of a file. */
struct watch;

/* Comes before a link to the blob's file `path` is made. NULL if the system allows no more. */
struct watch *checks_watch(struct checks *checks, const char *path);

/* Comes after the link is removed. */
void checks_unwatch(struct checks *checks, struct watch *watch);

/* Takes in the writes that have been reported, for watch_is_clean(). */
void checks_poll(struct checks *checks);

/* Whether `st` is of the watched file, and nobody has written to that. */
bool watch_is_clean(const struct watch *watch, const struct stat *st);

const char *watch_path(const struct watch *watch);

/* Takes the file out of the store, unless another has replaced it there. */
void watch_discard(const struct watch *watch);
