/* Sends one build's events, in order and in batches, from a thread of its own. */
#pragma once

#include "lib/client/client.h"

struct reporter;

/* The client and the lease must outlive it. */
struct reporter *reporter_new(struct client *client, const Farm__Lease *lease);

/* Never waits. Takes over `data`, and shortens its texts if it would not fit a message. */
void reporter_add(struct reporter *reporter, const char *type, json_t *data);

/* Sends what still waits, and frees the reporter. False if any event was lost. */
bool reporter_finish(struct reporter *reporter, struct error *err);
