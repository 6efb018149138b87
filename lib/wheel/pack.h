/* Turns a backend's wheel into ours: stamped with a local version, and the same bytes every time.
 */
#pragma once

#include <stdint.h>

#include "lib/base/cancel.h"

/* Part of the build key: raise it whenever the same input would be packed to other bytes. */
enum {
    PACK_VERSION = 1
};

/* Only the parts that apply to the wheel's binaries go into its local version. */
struct pack_options {
    const char *cuda;  /* "13.0", or NULL; applies if a binary holds GPU code or links CUDA */
    const char *torch; /* "2.11.0+cu130", or NULL; applies if a binary links torch */
    bool cxx11_abi;    /* torch's */
    const char *label; /* or NULL; always applies */
    int64_t mtime;     /* of every member */
    struct cancel *cancel;
};

/* Writes the wheel into `out_dir`, and returns its path. A bad wheel is ERROR_PACKAGE. */
char *wheel_pack(const char *wheel, const char *out_dir, const struct pack_options *options,
                 struct error *err);
