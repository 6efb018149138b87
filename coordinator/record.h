/* Drivers' claims that a key gives a value, kept apart by the trust scope of their builds. */
#pragma once

#include "lib/rpc/server.h"

void handle_look_up(void *context, struct call *call, const void *request);
void handle_remember(void *context, struct call *call, const void *request);
