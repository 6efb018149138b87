/* Versions as PEP 440 defines them. The caller frees results. */
#pragma once

#include "lib/wheel/pack.h"

/* The normal form, or NULL if the text is not a version. */
char *version_normalize(const char *text);

/* A normal version, with the local parts added that apply. A bad label is ERROR_INVALID. */
char *version_stamp(const char *version, const struct pack_options *options, bool uses_cuda,
                    bool uses_torch, struct error *err);

/* The number of at most two digits after the first `mark` in the text, or 0. */
unsigned version_number_after(const char *text, const char *mark);
