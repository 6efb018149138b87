/*
 * The file system as a build sees it, read from outside its sandbox. The sandbox must outlive the
 * view; NULL means that the build sees the real paths.
 */
#pragma once

#include <sys/stat.h>

#include "lib/sandbox/sandbox.h"
#include "lib/store/memo.h"

struct view {
    const struct sandbox *sandbox;
    struct memo *memo;
};

/* Both take an absolute path that passes through no symlink. NULL: no mount holds it. */
char *view_real_path(const struct view *view, const char *path);

/* lstat(). If it is a symlink, `target` is set. */
bool view_stat(const struct view *view, const char *path, struct stat *st, char **target);
