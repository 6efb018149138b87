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

static bool is_open(const struct gate *gate, enum load load)
{
    for (enum load earlier = 0; earlier < load; earlier++)
        if (gate->waiting[earlier])
            return false;
    return !gate->running ||
           (gate->running < gate->cores && gate->used + BYTES[load] <= gate->memory);
}

static void wake(void *context)
{
    struct gate *gate = context;
    LOCK(&gate->mutex);
    pthread_cond_broadcast(&gate->changed);
}

bool gate_enter(struct gate *gate, enum load load, struct cancel *cancel, struct error *err)
{
    AUTO(cancel_hook) hook = {0};
    cancel_hook_add(cancel, &hook, wake, gate);
    LOCK(&gate->mutex);
    gate->waiting[load]++;
    while (!is_open(gate, load) && !cancel_fired(cancel))
        pthread_cond_wait(&gate->changed, &gate->mutex);
    if (--gate->waiting[load] == 0)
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
