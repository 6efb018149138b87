/* One step, outside the farm. {0} is empty. */
#pragma once

#include "lib/client/client.h"

struct replay {
    struct strbuf command; /* a line of shell */
    struct strvec outputs; /* the paths of the files that it makes */
};

void replay_release(struct replay *replay);

/* Copies the action's inputs into the new folder `dir`, where the command runs. */
bool replay_prepare(struct replay *replay, struct client *client, const struct digest *action,
                    const char *dir, struct error *err);
