/* Where a build's time went. docs/seeing.md has the method and the members. */
#pragma once

#include "lib/explain/timeline.h"

/* `now_ms` matters only if it has not ended. A member `span` is an index into its spans. */
json_t *analysis_of(const struct timeline *timeline, int64_t now_ms);
