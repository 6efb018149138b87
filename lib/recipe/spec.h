/*
 * One build, as its driver needs to know it: a recipe and the command line's choices, for one cell
 * of the matrix. The source travels beside it, as a tree that is patched already. A string that is
 * not set is NULL. {0} is empty.
 */
#pragma once

#include "lib/base/json.h"
#include "lib/base/strvec.h"

struct spec {
    char *name;             /* for people: "torch-scatter-2.1.2" */
    char *subdir;           /* the project's folder within the source */
    char *top;              /* the source's folder, if the tree is a whole checkout around it */
    struct strvec env;      /* NAME=VALUE, for the backend; see placeholder.h */
    struct strvec requires; /* build requirements beyond the project's own */
    struct strvec settings; /* KEY=VALUE: the backend's config settings */
    char *python;           /* "3.11"; NULL: the driver's python3 */
    char *torch;            /* "2.11.0"; NULL: whichever the build requirements give, if any */
    char *cuda;             /* "13.0"; NULL: the driver's toolkit, if it has one */
    struct strvec arch; /* in torch's spelling, sorted, never empty: "8.0", "9.0a", "12.0+PTX" */
    char *label;        /* ends the local version; letters, digits and dots */
    char *manylinux;    /* "2_28": build for that glibc; NULL: for the driver's */
    bool debug_info;    /* keep the binaries' symbols in a file beside the wheel */
    bool refresh;       /* resolve the environment again */
    bool untrusted;     /* the coordinator says so of its submitter */
    unsigned verify;    /* the percentage of hits to compile again */

    struct strvec programs; /* that the worker must have */
    bool prune;             /* cut the targets that nvcc is given down to `arch` */
    struct strvec cargo;    /* folders with a Cargo.lock: plain paths within the tree, or "." */

    /* For people. */
    char *profile;       /* the recipe's, if one was chosen */
    struct strvec omits; /* the parts that the wheel lacks */
    char *without_cargo; /* a profile to offer if there is no cargo */

    /* For the audit; all but the first are the recipe's keys of these names. */
    bool default_arch; /* neither the user nor the recipe chose `arch` */
    char *kernels;     /* "true" or "false"; NULL: as the source suggests */
    struct strvec modules, external, replace, drop;

    /* For the wheel's check; see check.h. */
    bool check, require_gpu;
    char *check_script; /* its text */
    struct strvec check_requires;
    unsigned check_timeout; /* in seconds; 0: the default */

    /* Where things are found; the build key has only what is found there. */
    char *like;      /* an interpreter's absolute path, whose packages are used in place */
    char *cuda_home; /* the submitter's toolkit, tried first */
    char *index;     /* NULL: uv's default */
    struct strvec extra_indexes;
    char *torch_index;
};

void spec_release(struct spec *spec);
json_t *spec_to_json(const struct spec *spec);
bool spec_from_json(const json_t *json, struct spec *spec, struct error *err);
