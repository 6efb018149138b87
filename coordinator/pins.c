#include "coordinator/pins.h"

#include "coordinator/build.h"
#include "lib/base/clock.h"
#include "lib/base/str.h"
#include "lib/rpc/wire.h"

void pins_release(struct pins *pins)
{
    map_release(&pins->blobs);
    map_release(&pins->actions);
}

void pins_renew(struct pins *pins)
{
    pins->renewed_ms = clock_steady_ms();
}

void pins_add(struct pins *pins, const struct digest *digest)
{
    pins_renew(pins);
    if (digest->size)
        map_put(&pins->blobs, digest_text(digest).text, (void *)(intptr_t)pins->renewed_ms);
}

void pins_add_list(struct pins *pins, const struct blob_list *blobs)
{
    for (size_t i = 0; i < blobs->count; i++)
        pins_add(pins, &blobs->items[i].digest);
}

void pins_add_action(struct pins *pins, const struct digest *action)
{
    map_put(&pins->actions, digest_text(action).text, NULL);
}

static void add_message(struct pins *pins, const Reapi__Digest *message)
{
    struct digest digest;
    struct error ignored;
    if (wire_digest_read(message, &digest, &ignored))
        pins_add(pins, &digest);
}

void pins_add_messages(struct pins *pins, Reapi__Digest *const *digests, size_t count)
{
    for (size_t i = 0; i < count; i++)
        add_message(pins, digests[i]);
}

void pins_add_result(struct pins *pins, const Reapi__ActionResult *result)
{
    const Reapi__Digest *message;
    for (size_t i = 0; (message = wire_result_blob(result, i)); i++)
        add_message(pins, message);
}

void pins_expire(struct pins *pins, int64_t before_ms)
{
    AUTO(strvec) old = {0};
    MAP_EACH (entry, &pins->blobs)
        if ((intptr_t)entry->value < before_ms)
            strvec_push(&old, entry->key);
    for (size_t i = 0; i < old.count; i++)
        map_remove(&pins->blobs, old.items[i]);
}

void pins_open(struct coordinator *co, struct pins *pins, uint64_t lease,
               const struct caller *owner)
{
    pins->lease = lease ?: ++co->last_id;
    pins->owner = *owner;
    pins_renew(pins);
    map_put(&co->collector.pins_by_lease, id_key(pins->lease).text, pins);
}

void pins_close(struct coordinator *co, struct pins *pins)
{
    struct map *open = &co->collector.pins_by_lease;
    map_remove(open, id_key(pins->lease).text);
    if (!open->count)
        map_release(open);
    pins_release(pins);
}

void pins_take_request(struct coordinator *co, const struct call *call,
                       const Reapi__FindMissingBlobsRequest *request)
{
    struct pins *pins = map_get(&co->collector.pins_by_lease, id_key(request->lease).text);
    if (pins && caller_equal(&pins->owner, call_caller(call)))
        pins_add_messages(pins, request->blob_digests, request->n_blob_digests);
}

void grace_begin(struct coordinator *co, struct grace *grace, int64_t since_ms)
{
    grace->since_ms = since_ms;
    list_append(&co->collector.graces, &grace->link);
}

void grace_end(struct coordinator *co, struct grace *grace)
{
    list_remove(&co->collector.graces, &grace->link);
}
