/* The line markers of preprocessed text: `# LINE "NAME" FLAGS`. */
#pragma once

#include "lib/base/map.h"
#include "lib/base/strbuf.h"

/* Adds the files that they name as keys. False if a name is not a plainly spelled absolute path. */
bool markers_list_absolute(const struct strbuf *preprocessed, struct map *files);
