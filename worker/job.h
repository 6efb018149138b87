/* What a worker does with one order. Each blocks until the coordinator has its answer. */
#pragma once

#include "lib/client/client.h"
#include "worker/home.h"

struct job {
    struct client *client; /* answers go out until it is aborted, also for a cancelled job */
    const struct home *home;
    bool sandboxed;
    uint64_t worker;
    struct cancel *cancel;
    atomic_bool answered; /* its lease needs no more renewing, though it may still be clearing up */
};

void job_run_step(struct job *job, const Farm__RunStep *order);
void job_drive(struct job *job, const Farm__Drive *order);
