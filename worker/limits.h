/* Holds a worker to what its options give it of the machine. */
#pragma once

#include "lib/base/error.h"

#include <stdint.h>

/* The worker, its builds and its steps keep off that many cores. Before any thread is started. */
bool limits_leave_cores(unsigned count, struct error *err);

/* A cgroup for struct sandbox that holds the steps to that much memory, or NULL. It logs which. */
char *limits_make_cgroup(uint64_t bytes);
