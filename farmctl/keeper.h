/*
 * Nothing supervises the embedded worker, and without one a build would wait for ever. So a farmctl
 * that waits for a build starts it again if it dies.
 */
#pragma once

#include "farmctl/connection.h"

struct keeper {
    const struct connection *connection;
    struct cancel stop;
    pthread_t thread;
};

/* On a zeroed struct, which the open connection must outlive. Leaves any other farm alone. */
void keeper_start(struct keeper *keeper, const struct connection *connection);
void keeper_release(struct keeper *keeper);
