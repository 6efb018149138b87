/* What a wheel's ELF files were built against. */
#pragma once

#include "lib/base/error.h"

struct binary_uses {
    bool cuda; /* holds GPU code, or links a CUDA library */
    bool torch;
};

/* Adds to `uses`. A file that is not ELF adds nothing. */
bool binary_inspect(const char *path, struct binary_uses *uses, struct error *err);
