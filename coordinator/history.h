/* The estimates, kept in the table `step_costs`. What is learned is saved with the next commit. */
#pragma once

#include "coordinator/database.h"
#include "coordinator/estimate.h"

struct history {
    struct estimates estimates;
    struct database *database;
    struct map unsaved; /* keys */
};

bool history_load(struct history *history, struct database *database, struct error *err);
void history_release(struct history *history);
