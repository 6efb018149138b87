/*
 * A folder as it stands, as a tree. In a git checkout: tracked files as they are now, new files
 * that git does not ignore, submodules, and `with_history` a small .git at each repository's root.
 * Anywhere else: every file. Litter is left out unless git tracks it. The folder is only read.
 */
#pragma once

#include "lib/base/strvec.h"
#include "lib/recipe/shelf.h"

/* Both `real` and the paths to leave out are absolute, and pass through no symlink. */
bool snapshot_take(const struct shelf *shelf, const char *real, const struct strvec *left_out,
                   bool with_history, struct tree *tree, struct error *err);

/* Sets `root` to that of the checkout which `real` is part of, or to NULL if there is none. */
bool snapshot_find_checkout(const char *real, struct cancel *cancel, char **root,
                            struct error *err);
