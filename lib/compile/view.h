/*
 * The file system as a build sees it, read from outside its sandbox. The sandbox must outlive the
 * view; NULL means that the build sees the real paths.
 */
#pragma once

#include <sys/stat.h>

#include "lib/base/cancel.h"
#include "lib/sandbox/sandbox.h"
#include "lib/store/memo.h"

struct view {
    const struct sandbox *sandbox;
    struct memo *memo;
    bool skips_content;      /* for finding where paths lead: files get no digest */
    char *masked, *unmasked; /* if set, at real paths: the first is another name for the second */
    const struct cancel *cancel; /* once it has fired, no more files are hashed; may be NULL */
};

/* Both take an absolute path that passes through no symlink. NULL: no mount holds it. */
char *view_real_path(const struct view *view, const char *path);

/* lstat(). If it is a symlink, `target` is set. */
bool view_stat(const struct view *view, const char *path, struct stat *st, char **target);

/* Fills the empty `names` with those in a folder, sorted. Mounts within it count too. */
bool view_list(const struct view *view, const char *path, struct strvec *names, struct error *err);

/* Within /proc, /dev or /sys, where what we would see is not what the build sees. */
bool view_is_kernel_path(const struct view *view, const char *path);

/* Within one of a NULL-terminated list of folders, and not in something else mounted below it. */
bool view_within(const struct view *view, const char *path, const char *const *dirs);
