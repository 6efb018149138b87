/* The compiles that the scout has started, by key. Thread-safe. {0} is empty. */
#pragma once

#include "lib/driver/desk/compile.h"

struct scouting {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    struct map leads;
};

/* Cancels what nobody claimed, and waits for it. */
void scouting_release(struct scouting *scouting);

/* Takes over a compile that has its key, and starts it unless that key has been seen. */
void scouting_start(struct scouting *scouting, struct compile *compile);

/*
 * Waits for the scouted compile with this one's key. True if there is one whose findings hold for
 * this one too; then this one has its outcome.
 */
bool scouting_take(struct scouting *scouting, struct compile *compile);
