/* A build's wheels, on their way to the user's folder. */
#pragma once

#include "lib/client/client.h"

/* `out` as given, or the default. Something there that is no folder is ERROR_INVALID. */
const char *wheels_folder(const char *out, struct error *err);

/* Puts the report's wheels and their debug info in `folder`, each checked and in one step, and
 * gives each a `path`. */
bool wheels_download(struct client *client, json_t *report, const char *folder,
                     struct cancel *cancel, struct error *err);
