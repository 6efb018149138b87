/* Python requirements, as text: "torch>=2.4; python_version > '3.9'". */
#pragma once

#include "lib/base/strvec.h"

/* Whether one of them is for this distribution, whose name is in lower case, with dashes. */
bool requirements_name(const struct strvec *requirements, const char *name);

/*
 * Refuses, as ERROR_INVALID, what uv would take for more than a name to look up or a wheel to
 * download: options, variables, files of the worker, and sources that it would have to build.
 */
bool requirement_check(const char *text, struct error *err);

/* The version that a resolved list pins this distribution to, or NULL. */
char *requirement_pinned(const char *resolved, const char *name);

/* The part of a resolved list that is about these distributions. `names` ends with NULL. */
char *requirements_select(const char *resolved, const char *const *names);
