/* A wheel's container. Neither direction depends on the locale or the time zone. */
#pragma once

#include "lib/wheel/contents.h"

/*
 * Unpacks into contents->dir. Names come out in Unicode's composed form, whatever the archive has.
 * Damage, links, names that escape, and wheels past the limits are ERROR_PACKAGE.
 */
bool zip_read(const char *path, struct contents *contents, struct cancel *cancel,
              struct error *err);

/* Writes a new file, with the members in their order. */
bool zip_write(const char *path, const struct contents *contents, int64_t mtime,
               struct cancel *cancel, struct error *err);
