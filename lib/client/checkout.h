/* A tree of the farm's, laid out as real files in a new folder. */
#pragma once

#include "lib/client/client.h"
#include "lib/store/links.h"

/* Equal files show the mtime of the one stored blob, unless their entries name another. */
struct checkout {
    struct client *client;
    struct cancel *cancel;
    const char *dir; /* its parent exists */
    /* Folders to make as well; like those below, relative to `dir`, which itself is "". */
    const struct strvec *folders;
    /* Files within these are writable copies; the rest are hard links into the local store. */
    const struct strvec *writable;
    const int64_t *mtime; /* if set, all else has it, and every file is a copy */
    struct links *links;  /* gets every file; without it, every file is a copy */
    bool skips_writable;  /* the writable copies do not go into `links` */
};

/*
 * Symlinks are made last, so nothing is ever written through one. An extra folder that the tree
 * has a file or a symlink for is ERROR_INVALID. After an error, the caller removes what was made.
 */
bool checkout_tree(const struct checkout *checkout, const struct digest *root, struct error *err);

/* The same for a decoded tree. Files that were not downloaded beforehand come one by one. */
bool checkout_entries(const struct checkout *checkout, const struct tree *tree, struct error *err);

/*
 * False, with ERROR_PACKAGE, if the copies would pass the limit on disk of the cancel's watchdog. A
 * small tree can name one blob many times, and no process runs yet that the watchdog could stop.
 * checkout_tree() asks this itself.
 */
bool checkout_fits(const struct checkout *checkout, const struct tree *tree, struct error *err);

bool checkout_is_writable(const struct checkout *checkout, const char *path);
