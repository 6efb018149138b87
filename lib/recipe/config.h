/* Just enough of pip.conf and uv.toml to find the indexes in them. {0} is empty. */
#pragma once

#include "lib/base/strvec.h"

struct config_section {
    char *name;           /* "" before the first heading */
    struct strvec values; /* KEY=VALUE; the items of a list are joined by spaces */
};

struct config {
    struct config_section *sections;
    size_t count;
};

void config_release(struct config *config);

/* Both add a file's sections; one that cannot be read adds none. */
void config_read_ini(const char *path, struct config *config);

/* `key = [{...}, {...}]` reads as two sections named `key`, just as `[[key]]` twice does. */
void config_read_toml(const char *path, struct config *config);

/* From the first section of that name that has the key; else NULL. */
const char *config_get(const struct config *config, const char *section, const char *key);
