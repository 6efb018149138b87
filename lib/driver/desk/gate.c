#include "lib/driver/desk/gate.h"

#include "lib/base/clock.h"
#include "lib/base/lock.h"
#include "lib/base/machine.h"
#include "lib/base/mem.h"

enum {
    OPENING_MS = 8000,
    SCOUT_GRACE_MS = 300,
    YIELD_POLL_MS = 20,
};

/* With torch's headers, preprocessing takes 250 MB and a compile up to 2.8 GB. */
static const uint64_t BYTES[LOAD_KINDS] = {
    [LOAD_NVCC_PASS] = 256ULL << 20,
    [LOAD_PREPROCESS] = 256ULL << 20,
    [LOAD_LINK] = 1ULL << 30,
    [LOAD_COMPILE] = 3ULL << 30,
};

void gate_init(struct gate *gate)
{
    *gate = (struct gate){.cores = machine_cores(), .memory = machine_memory()};
}

void gate_release(struct gate *gate)
{
    heap_release(&gate->waiters);
}

uint64_t gate_take_turn(struct gate *gate)
{
    LOCK(&gate->mutex);
    return gate->turns++;
}

struct waiter {
    struct heap_item item;
    enum load load;
    uint64_t turn;
};

static bool goes_before(const struct heap_item *a, const struct heap_item *b)
{
    const struct waiter *one = CONTAINER_OF(a, struct waiter, item);
    const struct waiter *other = CONTAINER_OF(b, struct waiter, item);
    return one->load != other->load ? one->load < other->load : one->turn < other->turn;
}

static bool has_room(const struct gate *gate, enum load load)
{
    return !gate->running ||
           (gate->running < gate->cores && gate->used + BYTES[load] <= gate->memory);
}

static void wake(void *context)
{
    struct gate *gate = context;
    LOCK(&gate->mutex);
    pthread_cond_broadcast(&gate->changed);
}

bool gate_enter(struct gate *gate, enum load load, uint64_t turn, struct cancel *cancel,
                struct error *err)
{
    AUTO(cancel_hook) hook = {0};
    cancel_hook_add(cancel, &hook, wake, gate);
    LOCK(&gate->mutex);
    struct waiter waiter = {.load = load, .turn = turn};
    heap_add(&gate->waiters, &waiter.item, goes_before);
    while ((gate->waiters.items[0] != &waiter.item || !has_room(gate, load)) &&
           !cancel_fired(cancel))
        pthread_cond_wait(&gate->changed, &gate->mutex);
    heap_remove(&gate->waiters, &waiter.item, goes_before);
    pthread_cond_broadcast(&gate->changed);
    if (!cancel_check(cancel, err))
        return false;
    gate->running++;
    gate->used += BYTES[load];
    return true;
}

void gate_leave(struct gate *gate, enum load load)
{
    LOCK(&gate->mutex);
    gate->running--;
    gate->used -= BYTES[load];
    pthread_cond_broadcast(&gate->changed);
}

void gate_note_call(struct gate *gate, bool scout)
{
    LOCK(&gate->mutex);
    int64_t now = clock_steady_ms();
    gate->first_call_ms = gate->first_call_ms ?: now;
    if (scout)
        gate->last_scout_ms = now;
}

void gate_note_preparing(struct gate *gate, int change)
{
    LOCK(&gate->mutex);
    gate->preparing += (unsigned)change;
}

static bool nvcc_is_coming(struct gate *gate)
{
    LOCK(&gate->mutex);
    int64_t now = clock_steady_ms();
    return now - gate->first_call_ms < OPENING_MS &&
           (gate->preparing || now - gate->last_scout_ms < SCOUT_GRACE_MS);
}

void gate_yield_to_nvcc(struct gate *gate, struct cancel *cancel)
{
    while (nvcc_is_coming(gate) && cancel_sleep(cancel, YIELD_POLL_MS))
        continue;
}
