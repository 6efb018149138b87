/* A worker's life: one session after another, until a signal or its options end it. */
#pragma once

#include "lib/engine/engine.h"
#include "worker/home.h"
#include "worker/options.h"

/* Returns once nothing that it started runs any more. */
bool worker_run(const struct options *options, const struct home *home, struct engine *engine,
                struct error *err);
