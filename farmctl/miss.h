/* Why a compile missed. The reasons and their members are listed in docs/cache.md. */
#pragma once

#include "lib/client/client.h"

/*
 * Sets `reasons` in `account`, and `against` if there is an earlier compile of that file. `data` is
 * the `compile` event at `place`.
 */
bool miss_explain(struct client *client, const Farm__EventId *place, int64_t time_ms,
                  const json_t *data, json_t *account, struct error *err);
