/*
 * What a process found in the file system: the files that it read, the folders and symlinks on the
 * way to them, and the names that it looked for in vain. A result made by that process holds for
 * as long as all of this does. {0} is empty. Not thread-safe.
 */
#pragma once

#include "lib/base/map.h"
#include "lib/base/strbuf.h"
#include "lib/compile/view.h"
#include "lib/store/tree.h"

enum finding_kind {
    FOUND_NOTHING = 'n',
    FOUND_DIR = 'd',
    FOUND_LISTING = 'l', /* a folder whose names were read; `digest` is theirs */
    FOUND_SYMLINK = 's',
    FOUND_FILE = 'f',
    FOUND_PROGRAM = 'x', /* a file that may be executed */
};

struct finding {
    enum finding_kind kind;
    struct digest digest;
    char *target;
    unsigned twin;  /* see observed_number_twins() */
    struct stat st; /* only as long as it has not been encoded */
};

/* Paths that pass through no symlink, to struct finding. */
struct observed {
    struct map findings;
};

void observed_release(struct observed *observed);

/*
 * Follows an absolute path as the kernel would, noting each part. Gives the path that it leads to,
 * which is the first missing part if it leads nowhere, or NULL after an error.
 */
char *observed_follow(struct observed *observed, const struct view *view, const char *path,
                      struct error *err);

/* Notes the names in a folder that observed_follow() has led to. */
bool observed_list(struct observed *observed, const struct view *view, const char *path,
                   struct error *err);

const struct finding *observed_get(const struct observed *observed, const char *path);

/*
 * Adds another's findings, but for those within a NULL-terminated list of folders. False if the two
 * disagree about a path.
 */
bool observed_merge(struct observed *observed, const struct observed *other,
                    const char *const *except);

/*
 * gcc takes two `#pragma once` headers for one if they have the same bytes and the same mtime. So
 * where equal files differ in mtime, this numbers them from 1, with one number to each mtime.
 */
void observed_number_twins(struct observed *observed);

/* Equal findings give equal bytes. */
void observed_encode(const struct observed *observed, struct strbuf *out);
bool observed_decode(const struct strbuf *bytes, struct observed *observed, struct error *err);

/* NULL if the view would give the same findings now; else a path where it would not. */
const char *observed_first_change(const struct observed *observed, const struct view *view);

/* Adds what was found to a tree whose root stands for "/". */
void observed_add_to_tree(const struct observed *observed, const struct view *view,
                          struct tree *tree);
