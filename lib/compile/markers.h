/* The line markers of preprocessed text: `# LINE "NAME" FLAGS`. */
#pragma once

#include "lib/base/map.h"
#include "lib/base/strbuf.h"

/* Adds the absolute paths that they name as keys. False if any text is under no such name. */
bool markers_list_absolute(const struct strbuf *preprocessed, struct map *files);
