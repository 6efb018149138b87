/*
 * What sandbox_run() and farm-init share: a file in memory, on descriptor 3, that starts with this
 * struct. Strings follow it, each ended by a NUL: the working folder, the arguments, the variables.
 * farm-init holds a record lock on the file, which tells the outside its process id.
 */
#pragma once

#include <stdint.h>

enum {
    LAUNCH_FD = 3
};

enum launch_state {
    LAUNCH_WAITING, /* bubblewrap has not reached farm-init */
    LAUNCH_RUNNING,
    LAUNCH_NOT_CONFINED,
    LAUNCH_NO_FOLDER,
    LAUNCH_NO_PROGRAM,
    LAUNCH_ENDED,
};

struct launch {
    uint32_t argument_count, variable_count;
    uint64_t max_processes; /* or 0 */

    /* Filled by farm-init. */
    enum launch_state state;
    int problem; /* errno */
    int wait_status;
    int64_t cpu_ms;
    uint64_t peak_bytes;
};
