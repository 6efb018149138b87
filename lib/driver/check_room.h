/* Where a check's Python runs: the installed wheel, its packages, at most one GPU, no network. */
#pragma once

#include "lib/driver/build_job.h"
#include "lib/driver/gpus.h"

struct check_room {
    const struct build_job *job;
    char *site; /* the real folder to install the wheel into */
    struct sandbox sandbox;
    struct strvec env;
};

/* `device` may be NULL. */
void check_room_init(struct check_room *room, const struct build_job *job, const struct gpus *gpus,
                     const struct gpu_device *device);
void check_room_release(struct check_room *room);

/* Once the wheel is installed. */
bool check_room_fill(struct check_room *room, struct error *err);

/* limited_run() of checker.py in this mode, which reads `input`. */
bool check_room_run(const struct check_room *room, const char *mode, const char *input, int64_t ms,
                    struct process *python, bool *late, struct error *err);
