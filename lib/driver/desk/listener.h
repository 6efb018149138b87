/* The socket that farm-cc calls. Each call gets a thread, since it spends its time waiting. */
#pragma once

#include "lib/driver/desk/call.h"

struct listener;

/* Makes the socket in the real folder `dir`. `answer` gets calls that have not been read yet. */
struct listener *listener_new(const char *dir, void (*answer)(void *context, struct call *call),
                              void *context, struct error *err);

/* Hangs up on the calls that are open, and waits for their threads. */
void listener_free(struct listener *listener);
