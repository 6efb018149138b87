#include "farmctl/keeper.h"

#include "farmctl/terminal.h"

enum {
    PERIOD_MS = 1000
};

static bool replace_worker(struct keeper *keeper)
{
    terminal_print(stderr, "note: ", "the embedded worker is gone; starting another");
    AUTO(connection) again = {.needs_worker = true, keeper->connection->sandbox, &keeper->stop};
    struct error err = {0};
    if (connection_open(&again, &err))
        return true;
    if (!cancel_fired(&keeper->stop))
        terminal_error(stderr, "", &err);
    return false;
}

static void *keep(void *context)
{
    struct keeper *keeper = context;
    while (cancel_sleep(&keeper->stop, PERIOD_MS)) {
        Farm__Nothing nothing = FARM__NOTHING__INIT;
        struct error ignored; /* whoever follows the build reports a lost coordinator */
        AUTO_MESSAGE Farm__Info *info = client_call(keeper->connection->client, "GetInfo",
                                                    &nothing.base, &keeper->stop, &ignored);
        if (!info || (info->workers == 0 && !replace_worker(keeper)))
            break;
    }
    return NULL;
}

void keeper_start(struct keeper *keeper, const struct connection *connection)
{
    if (!connection->embedded)
        return;
    keeper->connection = connection;
    if (pthread_create(&keeper->thread, NULL, keep, keeper) != 0)
        abort();
}

void keeper_release(struct keeper *keeper)
{
    if (!keeper->connection)
        return;
    cancel_fire(&keeper->stop);
    pthread_join(keeper->thread, NULL);
}
