/* A step as it is stored, read back for whoever runs it. {0} is empty. */
#pragma once

#include "lib/client/client.h"

/* A rooted step's inputs often lie below /tmp, which must then stay what its tree says. */
#define ROOTED_TMP ".wheelfarm-tmp"

struct action {
    Reapi__Command *command;
    struct digest input_root;
    bool rooted;
    /* The rest are relative to the root, which is "", and have no "." or ".." parts. */
    char *cwd;
    struct strvec outputs;        /* one to each of the command's */
    struct strvec output_folders; /* those that hold them, parents first */
};

void action_release(struct action *action);

/* One that is malformed, or whose paths leave its tree, is ERROR_INVALID. */
bool action_fetch(struct action *action, struct client *client, const struct digest *digest,
                  struct cancel *cancel, struct error *err);
