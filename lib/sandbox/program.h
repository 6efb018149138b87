/* Finds the prefixes that a program of this machine needs, and shows them by the rule of show.h. */
#pragma once

#include "lib/sandbox/sandbox.h"

/* Is asked before a real prefix, or a real program that has none, is shown. */
struct program_filter {
    bool (*allows)(struct program_filter *filter, const char *real);
};

/*
 * Makes an absolute path run in the sandbox as it does here. That takes the symlinks on its way,
 * its prefix, the base of a virtual environment, and the same for each program that a script names.
 * `filter` may be NULL.
 */
void program_show(struct sandbox *sandbox, const char *path, struct program_filter *filter);

/* The same for each program and `bin` folder whose absolute path stands in a text. */
void program_show_named(struct sandbox *sandbox, const char *text, struct program_filter *filter);

bool program_is_script(const char *path);
