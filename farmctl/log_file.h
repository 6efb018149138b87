/* The whole log of a failed build, as a file on this machine. */
#pragma once

#include "lib/client/client.h"

/*
 * If the report is of a build that failed, saves what `farmctl logs` prints, and sets the report's
 * `log` to the path. What stops it is only noted, since the build's own error matters more.
 */
void log_file_save(struct client *client, json_t *report);
