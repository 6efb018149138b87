/*
 * One membership in a farm, from Join until that stream ends. The coordinator then gives the
 * session's work to others, so its jobs are cancelled and send no answer. All calls, the callback
 * too, are made on the loop's thread; whatever blocks has a thread of its own.
 */
#pragma once

#include <uv.h>

#include "worker/home.h"
#include "worker/options.h"

struct session;

struct session_owner {
    const struct options *options;
    const struct home *home;
    /* Comes once, when nothing of the session runs any more. It then frees itself. */
    void (*on_end)(struct session_owner *owner, bool had_joined, const struct error *reason);
};

struct session *session_start(uv_loop_t *loop, struct session_owner *owner, struct error *err);

/* Leaves the farm. on_end() follows. */
void session_stop(struct session *session);
