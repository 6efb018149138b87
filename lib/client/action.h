/* A step as it is stored, read back for whoever runs it. {0} is empty. */
#pragma once

#include "lib/client/client.h"

/* A rooted step's inputs often lie below /tmp, which must then stay what its tree says. */
#define ROOTED_TMP ".wheelfarm-tmp"

struct action {
    bool foreign; /* the caller's to set: it is no step of ours, and any REAPI action is in order */

    Reapi__Action *message;
    Reapi__Command *command;
    struct digest input_root;
    bool rooted;
    struct strvec names; /* of the outputs, as the command has them; see action_output_kind() */
    /* The rest are relative to the root, which is "", and have no "." or ".." parts. */
    char *cwd;
    struct strvec outputs;        /* one to each name */
    struct strvec output_folders; /* those that hold them, parents first */
};

void action_release(struct action *action);

/* One that is malformed, or whose paths leave its tree, is ERROR_INVALID. */
bool action_fetch(struct action *action, struct client *client, const struct digest *digest,
                  struct cancel *cancel, struct error *err);

enum output_kind {
    OUTPUT_ANY,
    OUTPUT_FILE, /* these two come only from clients of version 2.0 */
    OUTPUT_FOLDER,
};

enum output_kind action_output_kind(const struct action *action, size_t index);
