/*
 * The environment in which we run compilers: only the variables known to matter, so that the rest
 * (a CI job's number, a random build folder on PATH) neither reaches a worker nor spoils a key.
 */
#pragma once

#include "lib/base/strvec.h"
#include "lib/compile/view.h"

/* Adds those of `env` that matter, sorted, but not PATH. */
void variables_select(const struct strvec *env, struct strvec *selected);

/* A PATH with only the folders that hold compilers, assemblers or linkers, and no stand-ins. */
char *variables_tool_path(const char *search_path, const char *cwd, const struct view *view);

/*
 * Whether a compiler that asked in vain for these names would have got an answer from `env`. That
 * is the guard for variables that we do not know.
 */
bool variables_withheld(const struct strvec *env, const struct strvec *asked);
