/* When a build will end. docs/seeing.md has the method. */
#pragma once

#include "lib/explain/timeline.h"

struct forecast {
    int64_t left_ms; /* 0 if there is no telling */
    bool informed;   /* by the precedent; else only the steps that are planned count */
};

/* `precedent` is an earlier build of the same name, or empty. */
struct forecast forecast_of(const struct timeline *timeline, const struct timeline *precedent,
                            int64_t now_ms);
