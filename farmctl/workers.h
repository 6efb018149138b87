/* `farmctl workers` and its verbs. Each prints its own errors, and returns the exit status. */
#pragma once

#include "farmctl/options.h"

int command_workers(const struct options *options);
int command_workers_drain(const struct options *options);
int command_workers_resume(const struct options *options);
int command_workers_remove(const struct options *options);
