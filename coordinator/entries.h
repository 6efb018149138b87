/* Trusted records and step results as their owner handles them: listed, added and forgotten. */
#pragma once

#include "lib/rpc/server.h"

void handle_list_entries(void *context, struct call *call, const void *request);
void handle_add_entries(void *context, struct call *call, const void *request);
void handle_forget(void *context, struct call *call, const void *request);
