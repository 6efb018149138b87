/* A cancel switch that fires after some time, or when another does. {0} is ready to start. */
#pragma once

#include "lib/base/cancel.h"

struct alarm {
    struct cancel cancel; /* for the work that must end in time */
    struct cancel_hook hook;
    pthread_t thread;
    _Atomic int64_t ms; /* that are to follow the present wait */
    bool rang;
};

/* It must not move until it is stopped. `outer` may be NULL. */
void alarm_start(struct alarm *alarm, struct cancel *outer, int64_t ms);

/* Unless it has rung, it waits at least this long from now. */
void alarm_extend(struct alarm *alarm, int64_t ms);

/* Whether the time ran out. */
bool alarm_stop(struct alarm *alarm);
