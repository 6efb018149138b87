/* The package indexes that the user's uv, or else pip, is set up for. {0} is empty. */
#pragma once

#include "lib/base/strvec.h"

/* The URLs keep their credentials: pass them through url_public() to show or send them. */
struct indexes {
    char *main;           /* NULL: the public one */
    struct strvec extras; /* asked first */
    char *ca_file;        /* NULL: the system's */
    bool optional;        /* see download.h */
};

/* From the environment and the configuration files. A malformed file is ERROR_INVALID. */
bool indexes_load(struct indexes *indexes, struct error *err);
void indexes_release(struct indexes *indexes);

/* `url`, with the credentials that these settings hold for that very index. NULL gives NULL. */
char *indexes_authorize(const struct indexes *indexes, const char *url);

/* Adds all of them, in the order in which they are asked. */
void indexes_in_order(const struct indexes *indexes, struct strvec *urls);
