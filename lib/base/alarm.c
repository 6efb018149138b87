#include "lib/base/alarm.h"

static void *wait_and_ring(void *context)
{
    struct alarm *alarm = context;
    do
        alarm->rang = cancel_sleep(&alarm->cancel, atomic_exchange(&alarm->ms, 0));
    while (alarm->rang && alarm->ms);
    cancel_fire(&alarm->cancel);
    return NULL;
}

void alarm_start(struct alarm *alarm, struct cancel *outer, int64_t ms)
{
    alarm->ms = ms;
    cancel_hook_chain(outer, &alarm->hook, &alarm->cancel);
    if (pthread_create(&alarm->thread, NULL, wait_and_ring, alarm) != 0)
        abort();
}

void alarm_extend(struct alarm *alarm, int64_t ms)
{
    alarm->ms = ms;
}

bool alarm_stop(struct alarm *alarm)
{
    cancel_hook_release(&alarm->hook);
    cancel_fire(&alarm->cancel);
    pthread_join(alarm->thread, NULL);
    return alarm->rang;
}
