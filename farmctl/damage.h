/* What the coordinator says is wrong in its home: damage, a full disk, suspended tokens. */
#pragma once

#include "farmctl/options.h"
#include "lib/base/json.h"
#include "lib/client/client.h"

/* The report of proto/damage.proto, or NULL if the coordinator gives this caller none. */
json_t *damage_fetch(struct client *client);

/* These take that report, and fail with what is wrong and what to do about it. */
bool damage_check_disk(const json_t *report, struct error *err);
bool damage_check_tokens(const json_t *report, struct error *err);
bool damage_check_notices(const json_t *report, struct error *err);

/* On standard output; nothing if all is well. */
void damage_print(const json_t *report);

/* `farmctl doctor --clear`. Gives the exit status. */
int damage_clear(const struct options *options);
