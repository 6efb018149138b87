/* What farm-init takes away before it starts the command, beyond what bubblewrap has. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* `max_processes` may be 0, for no limit. False, with errno, if the command must not start. */
bool confine(uint64_t max_processes);
