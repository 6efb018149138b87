/* `farmctl workers`: the workers as an operator sees them, drains them and removes them. */
#pragma once

#include "lib/rpc/server.h"

void handle_list_workers(void *context, struct call *call, const void *request);
void handle_change_worker(void *context, struct call *call, const void *request);
