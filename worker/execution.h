/* One run of a step: its action is fetched, staged and run, and what it made is stored locally. */
#pragma once

#include "worker/stage.h"

struct made_file {
    const char *path; /* as the command names it */
    struct digest digest;
    bool executable;
};

/* Fill the first group of members, call execution_run(), and read the second. */
struct execution {
    struct client *client;
    struct shelf *shelf;
    bool sandboxed;
    struct cancel *cancel;
    const char *cgroup; /* see struct sandbox */

    struct process process;
    bool killed; /* most likely for memory; nothing is collected then */
    struct digest out, err;
    struct made_file *files; /* also if it failed */
    size_t file_count;
    struct blob_list blobs; /* all of these, in the local store */

    struct action action;
    struct strvec env;
    char *cwd;
    struct stage stage;
};

/* True whatever the step's status; false if it could not be run, or was cancelled. */
bool execution_run(struct execution *execution, const struct digest *action, struct error *err);

/* Removes the stage, so the result should be on its way first. */
void execution_release(struct execution *execution);
