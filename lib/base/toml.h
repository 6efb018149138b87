/*
 * Enough of TOML to read a pyproject.toml, which Python itself cannot before 3.11, and uv's
 * settings. It reads every valid document but does not refuse every invalid one.
 */
#pragma once

#include "lib/base/json.h"

enum {
    TOML_MAX_DEPTH = 64
};

/* Dates, and numbers that are more than digits, come back as null. Bad syntax is ERROR_INVALID,
 * with its line. */
json_t *toml_parse(const char *text, struct error *err);
