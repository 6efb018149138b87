/* Why a compile missed. The reasons and their members are listed in docs/cache.md. */
#pragma once

#include "lib/base/json.h"
#include "lib/base/strbuf.h"
#include "proto/farm.pb-c.h"

struct miss {
    const json_t *data; /* its `compile` event */
    int64_t time_ms;
    const Farm__EarlierList *earlier;
    bool (*read_blob)(void *context, const struct digest *digest, struct strbuf *out,
                      struct error *err);
    void *context;
};

/* Sets `reasons` in `account`, and `against` if there is an earlier compile of that file. */
void miss_explain(const struct miss *miss, json_t *account);
