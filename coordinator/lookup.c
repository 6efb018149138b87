#include "coordinator/lookup.h"

#include "coordinator/result.h"

enum {
    BATCH_LIMIT = 256
};

static bool look_up_batch(struct work *work, struct error *err)
{
    struct coordinator *co = CONTAINER_OF(work, struct coordinator, lookups.work);
    struct blob_list missed = {0}; /* its blobs stay the lookups' own */
    bool ok = true;
    LIST_EACH (lookup, &co->lookups.batch, struct lookup, link) {
        ok = ok && result_look_up(co, &lookup->action, &lookup->found, &lookup->wall_ms, err);
        for (size_t i = 0; !lookup->found && i < lookup->blobs.count; i++)
            *ARRAY_PUSH(missed.items, missed.count) = lookup->blobs.items[i];
    }
    ok = ok && (!missed.count || store_put(co->store, &missed, err));
    free(missed.items);
    return ok;
}

static void start_batch(struct coordinator *co);

static void on_batch_done(struct work *work, const struct error *failure)
{
    struct coordinator *co = CONTAINER_OF(work, struct coordinator, lookups.work);
    LIST_EACH (lookup, &co->lookups.batch, struct lookup, link) {
        blob_list_release(&lookup->blobs);
        if (lookup->found)
            result_touch(co, &lookup->action);
        lookup->done(lookup, lookup->found ? NULL : failure);
    }
    co->lookups.batch = (struct list){0};
    start_batch(co);
}

static void start_batch(struct coordinator *co)
{
    struct lookups *lookups = &co->lookups;
    if (lookups->batch.first || !lookups->waiting.first)
        return;
    for (size_t count = 0; count < BATCH_LIMIT && lookups->waiting.first; count++) {
        struct link *link = lookups->waiting.first;
        list_remove(&lookups->waiting, link);
        list_append(&lookups->batch, link);
    }
    work_start(&co->loop, &lookups->work, look_up_batch, on_batch_done);
}

void lookup_start(struct coordinator *co, struct lookup *lookup)
{
    list_append(&co->lookups.waiting, &lookup->link);
    start_batch(co);
}
