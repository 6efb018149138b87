/*
 * The scheduler's invariants. They are worked out from the steps and workers themselves, never from
 * the scheduler's counters and queues. A broken one ends the program, and names the seed.
 */
#pragma once

#include "tests/simulation/scenario.h"

extern const struct observer RULES;

/* `ended` is what world_run() gave. */
void rules_check_end(const struct world *world, bool ended);
