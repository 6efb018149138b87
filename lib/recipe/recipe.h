/* A recipe.yaml, read and checked. A string that is not set is NULL. {0} is empty. */
#pragma once

#include "lib/base/strvec.h"

/* More files for the source, from exactly one of `git`, `url`, `path` and `wheel`. */
struct recipe_tree {
    char *dest;               /* a plain path within the source */
    char *git, *commit, *tag; /* with one of the last two */
    char *url, *path;
    char *wheel;  /* "NAME==VERSION", with the name in its normal form */
    char *sha256; /* always with `url` and `wheel` */
    char *subdir; /* the one folder of it that is taken */
};

struct recipe {
    char *name, *version, *description;

    /* The source is at `url`, `path` or `git`; else it is the index's sdist. */
    char *url, *sha256;
    char *path; /* as the current folder reaches it, like the patches */
    char *git, *commit, *tag;
    struct recipe_tree *trees; /* sorted by `dest`, so a folder comes before those within it */
    size_t tree_count;

    char *subdir;
    struct strvec patches;
    struct strvec env, settings; /* NAME=VALUE, sorted */
    struct strvec requirements;
    struct strvec python, torch, cuda, arch;
    char *prune;         /* "true" or "false" */
    struct strvec cargo; /* plain paths within the source, or "." */

    char *kernels; /* "true" or "false" */
    struct strvec modules, external;
    struct strvec replace, drop; /* of the wheel's requirements */

    char *check_script; /* a path; check.py beside the recipe, unless it names another */
    char *check_timeout;
    struct strvec check_requires;
};

/* Every error is ERROR_INVALID, and names the file. Release the recipe either way. */
bool recipe_load(const char *path, struct recipe *recipe, struct error *err);
void recipe_release(struct recipe *recipe);

/* Sets `subdir`, which must lie within the source. */
bool recipe_set_subdir(struct recipe *recipe, const char *text, struct error *err);

/* A time limit, from a second to a day. */
bool recipe_parse_seconds(const char *text, unsigned *seconds, struct error *err);

/* "NAME-VERSION", or NULL if it has no name. */
char *recipe_title(const struct recipe *recipe);
