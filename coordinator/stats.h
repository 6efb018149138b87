/* What the cache holds, and how well it has served. */
#pragma once

#include "lib/rpc/server.h"

void handle_get_cache_stats(void *context, struct call *call, const void *request);
