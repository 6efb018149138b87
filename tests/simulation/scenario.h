/* A random farm, random builds, and faults that go on until a time when all is mended. */
#pragma once

#include "tests/simulation/world.h"

enum {
    SCENARIO_WORKERS = 8,
    SCENARIO_BUILDS = 6,
};

struct scenario {
    struct world world;
    uint64_t seed;
    struct event fault;
    uint64_t mended_ms, faults;
};

/* It must not move afterwards. */
void scenario_init(struct scenario *scenario, uint64_t seed);
void scenario_release(struct scenario *scenario);
