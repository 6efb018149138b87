/*
 * farmctl's way to the farm: the coordinator that FARM_COORDINATOR names, or else the embedded one
 * under FARM_HOME, which is started when it is not running. Fill the first group of members.
 */
#pragma once

#include "lib/client/client.h"

struct connection {
    bool needs_worker;   /* whether the embedded farm must have one */
    const char *sandbox; /* for a worker that has to be started */
    struct cancel *cancel;

    struct client *client;
    Farm__Info *info;
    int64_t skew_ms; /* how far the coordinator's clock is ahead of ours */
    bool embedded;
};

/* First of all, once: takes FARM_TOKEN, which then also stands in for FARM_COORDINATOR. */
bool connection_take_token(struct error *err);

void connection_release(struct connection *connection);

/* May be called again; it then replaces the client. */
bool connection_open(struct connection *connection, struct error *err);

/*
 * Opens the connection and runs `first_calls`. An idle embedded coordinator may leave just between
 * the two; then both are done again.
 */
bool connection_begin(struct connection *connection,
                      bool (*first_calls)(struct client *client, void *context, struct error *err),
                      void *context, struct error *err);

/*
 * Until `cancel` fires, repeats the calls, which keeps the embedded farm from being idle. One that
 * has gone is started again.
 */
bool connection_keep(struct connection *connection,
                     bool (*calls)(struct client *client, void *context, struct error *err),
                     void *context, struct error *err);

/* By the clock of the events. */
int64_t connection_now_ms(const struct connection *connection);

/* Says so if there is no worker, or those that run already are not as `sandbox` asks. */
void connection_note_workers(const struct connection *connection);

/* After a failure: says so if the embedded worker does not see the programs that we see. */
void connection_note_old_path(const struct connection *connection);

/* A path within FARM_HOME/client. */
char *connection_client_path(const char *name);
