/* Files in the form of pip.conf. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/map.h"

/*
 * Adds "section.key" to `values`, whose values are strings to free, unless it is there already.
 * Keys get lower case and "-" for "_"; a value's further lines are joined with white space.
 */
bool ini_parse(const char *text, struct map *values, struct error *err);
