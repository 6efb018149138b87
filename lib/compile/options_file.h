/* The files that a command line names for more options: gcc's @file, nvcc's --options-file. */
#pragma once

#include "lib/compile/observed.h"

#define UNREAD_OPTIONS "options in a file or variable that we cannot follow"

/* Those of one command. */
struct options_files {
    const char *cwd;
    const struct view *view;
    struct observed *observed; /* gets what was read */
    unsigned count;
};

/* False if it cannot be read, is too large, or is one too many. */
bool options_file_read(struct options_files *files, const char *name, struct strbuf *text,
                       struct strvec *words);

/* False for a byte order mark or UTF-16, about which compilers disagree. */
bool options_file_is_plain(const struct strbuf *text);
