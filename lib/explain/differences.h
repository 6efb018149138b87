/* How two compiles differ, as reasons for a miss. Compiles are given as their `compile` events. */
#pragma once

#include "lib/base/json.h"
#include "lib/compile/observed.h"

/* Adds to the array `reasons`. Returns how far apart they are: 0 for equal keys. */
size_t differences_of_keys(const json_t *then, const json_t *now, json_t *reasons);

/* Adds the paths that both looked at, and found different, in order. */
void differences_of_files(const struct observed *then, const struct observed *now,
                          const json_t *compile, json_t *reasons);
