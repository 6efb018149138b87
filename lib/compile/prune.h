/* An nvcc call with its targets cut down to those that targets.h chooses. {0} is empty. */
#pragma once

#include "lib/compile/observed.h"
#include "lib/compile/targets.h"

struct pruning {
    /* The call that takes its place. Empty if no target is dropped. */
    struct strvec words, env;
    struct strvec kept, dropped; /* as "sm_80", each once */
    const char *whole;           /* set if the call is not understood: why */
    struct observed observed;    /* the options files that were read */
};

void pruning_release(struct pruning *pruning);

/*
 * The new call has NVCC_PREPEND_FLAGS, NVCC_APPEND_FLAGS and the options files that name targets
 * written out. `linked` is as for targets_choose().
 */
void prune_call(struct pruning *pruning, const struct strvec *words, const struct strvec *env,
                const char *cwd, const struct view *view, const struct target_wish *wish,
                bool linked);
