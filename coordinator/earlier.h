/* The compiles that a miss can be compared with: those in builds' logs, and stored records. */
#pragma once

#include "lib/rpc/server.h"

void handle_find_earlier(void *context, struct call *call, const void *request);
