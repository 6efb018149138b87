/* Why a backend failed, told from what it printed. */
#pragma once

#include "lib/base/error.h"

/* What is not known is NULL. */
struct evidence {
    const char *name;  /* the build's */
    const char *sdist; /* "mamba-ssm 2.2.4", if the source is one */
    const char *cuda;  /* the toolkit's version */
    const char *output;
    int status, signal;  /* the backend's */
    const char *compile; /* "cicc failed on a.cu for sm_90" */
    const char *compile_messages;
};

/* Sets ERROR_PACKAGE, with a known failure's cause and hint, or else the first error. False. */
bool diagnose(const struct evidence *evidence, struct error *err);
