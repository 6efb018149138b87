/*
 * What `farmctl submit` was asked for, made ready to send: the builds of its matrix, and one source
 * tree that is patched already. This runs on the client, which has the user's credentials and
 * folders. No credential enters a spec or an error.
 */
#pragma once

#include "lib/base/cancel.h"
#include "lib/recipe/spec.h"
#include "lib/store/blob_list.h"
#include "lib/store/memo.h"

/* Strings are as typed on the command line, or NULL. */
struct request_options {
    const char *what, *source, *profile;
    const char *python, *torch, *cuda, *platform, *arch;
    const char *like, *label, *torch_index, *manylinux;
    const char *check, *check_timeout;
    struct strvec trees;            /* each --tree, as DEST=PATH */
    void (*note)(const char *text); /* tells the user something; or NULL */
    bool refresh, debug_info, no_check, require_gpu;
    unsigned verify;     /* a percentage */
    const char *out_dir; /* left out of a folder's snapshot if it lies within it */
    const char *home;    /* a folder for downloads and scratch; made if missing */
    struct memo *memo;
    struct cancel *cancel;
};

struct request_build {
    struct spec spec; /* all but `cuda_home` */
    char *cpu;
};

/* {0} is empty. */
struct request {
    struct request_build *builds;
    size_t count;
    struct digest source;
    struct blob_list blobs; /* the whole tree, and the patches */
    json_t *provenance;     /* see provenance.h */
};

/* Bad usage, recipes, hashes, patches and archives are ERROR_INVALID. */
bool request_prepare(const struct request_options *options, struct request *request,
                     struct error *err);
void request_release(struct request *request);

/* Adds the names of the recipes in FARM_RECIPES and of those shipped, sorted. */
bool recipe_names(struct strvec *names, struct error *err);

/* One line about a recipe, for the caller to free. */
bool recipe_describe(const char *name, char **summary, struct error *err);
