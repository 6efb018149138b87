#include "lib/driver/desk/scouting.h"

#include "lib/base/lock.h"
#include "lib/driver/desk/resolve.h"

struct lead {
    struct scouting *scouting;
    struct compile *compile; /* NULL if the real pass came first, or has taken it */
    pthread_t thread;
    bool started, claimed, done, resolved;
};

static void *lead_main(void *context)
{
    struct lead *lead = context;
    struct compile *compile = lead->compile;
    struct cancel_hook hook = {0};
    struct error ignored;
    cancel_hook_chain(compile->shop->cancel, &hook, &compile->cancel);
    bool resolved = resolve_outcome(compile, &ignored) && compile->command.route != ROUTE_PASS;
    cancel_hook_release(&hook);

    LOCK(&lead->scouting->mutex);
    lead->done = true;
    lead->resolved = resolved;
    pthread_cond_broadcast(&lead->scouting->changed);
    return NULL;
}

static struct lead *add_lead(struct scouting *scouting, const struct compile *compile)
{
    struct lead *lead = NEW(struct lead);
    lead->scouting = scouting;
    map_put(&scouting->leads, compile->key.digest.hex, lead);
    return lead;
}

void scouting_start(struct scouting *scouting, struct compile *compile)
{
    LOCK(&scouting->mutex);
    if (map_has(&scouting->leads, compile->key.digest.hex)) {
        compile_free(compile);
        return;
    }
    struct lead *lead = add_lead(scouting, compile);
    lead->compile = compile;
    lead->started = pthread_create(&lead->thread, NULL, lead_main, lead) == 0;
}

static struct lead *claim(struct scouting *scouting, const struct compile *compile)
{
    LOCK(&scouting->mutex);
    struct lead *lead =
        map_get(&scouting->leads, compile->key.digest.hex) ?: add_lead(scouting, compile);
    bool available = lead->started && !lead->claimed;
    lead->claimed = true;
    return available ? lead : NULL;
}

static void wake(void *context)
{
    struct scouting *scouting = context;
    LOCK(&scouting->mutex);
    pthread_cond_broadcast(&scouting->changed);
}

/* NULL if it came to nothing, or the wait was cancelled. */
static struct compile *wait_for(struct lead *lead, struct cancel *cancel)
{
    AUTO(cancel_hook) hook = {0};
    cancel_hook_add(cancel, &hook, wake, lead->scouting);
    LOCK(&lead->scouting->mutex);
    while (!lead->done && !cancel_fired(cancel))
        pthread_cond_wait(&lead->scouting->changed, &lead->scouting->mutex);
    return lead->resolved ? MOVE(lead->compile) : NULL;
}

#define SWAP(a, b)                 \
    do {                           \
        __typeof__(a) first = (a); \
        (a) = (b);                 \
        (b) = first;               \
    } while (0)

bool scouting_take(struct scouting *scouting, struct compile *compile)
{
    struct lead *lead = claim(scouting, compile);
    if (!lead)
        return false;
    compile_claim(lead->compile);
    AUTO_PTR(compile) scouted = wait_for(lead, &compile->cancel);
    if (!scouted || observed_first_change(&scouted->observed, &compile->view))
        return false;
    SWAP(compile->observed, scouted->observed);
    SWAP(compile->variables, scouted->variables);
    SWAP(compile->outcome, scouted->outcome);
    SWAP(compile->changed, scouted->changed);
    compile->scouted = true;
    resolve_check_variables(compile);
    return true;
}

void scouting_release(struct scouting *scouting)
{
    MAP_EACH (entry, &scouting->leads) {
        struct lead *lead = entry->value;
        if (lead->compile)
            cancel_fire(&lead->compile->cancel);
    }
    MAP_EACH (entry, &scouting->leads) {
        struct lead *lead = entry->value;
        if (lead->started)
            pthread_join(lead->thread, NULL);
        compile_auto_free(&lead->compile);
        free(lead);
    }
    map_release(&scouting->leads);
}
