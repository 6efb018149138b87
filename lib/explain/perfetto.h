/* A build in the JSON trace format that Perfetto and chrome://tracing open. */
#pragma once

#include "lib/explain/timeline.h"

/* The caller frees it. */
char *perfetto_trace(const struct timeline *timeline, const char *name, int64_t now_ms);
