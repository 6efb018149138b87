/*
 * A subprocess, as a struct and never as a shell string. Fill the first group of members, call
 * process_run() from any thread, and read the second.
 */
#pragma once

#include <spawn.h>
#include <stdbool.h>
#include <stdint.h>

#include "lib/base/cancel.h"
#include "lib/base/error.h"
#include "lib/base/strbuf.h"
#include "lib/base/strvec.h"

struct process {
    struct strvec argv;         /* argv[0] is looked up on our own PATH unless it has a slash */
    const struct strvec *env;   /* NULL: ours */
    const char *cwd;            /* NULL: ours */
    const struct strbuf *input; /* NULL: no input */
    int fd3;                    /* if above 0, the child gets it as descriptor 3 */
    bool merge_output;          /* standard error goes where standard output does */
    size_t output_limit;        /* if set, `out` and `err` each keep about this much at most */
    struct cancel *cancel;      /* kills the process and all of its session */
    /* If set, takes standard output as it comes, in place of `out`. */
    void (*on_output)(void *context, const char *data, size_t length);
    void *context;

    int status; /* as a shell gives it: 128 + N after signal N */
    int signal; /* 0 if it exited */
    struct strbuf out, err;
    int64_t wall_ms, cpu_ms;
    uint64_t peak_bytes;
};

void process_release(struct process *process);

/*
 * Runs it in a new session, and waits; what it left in its process group is killed. True whatever
 * its status; false if it could not start, or was cancelled.
 */
bool process_run(struct process *process, struct error *err);

/* The same, but a status other than 0 is ERROR_SYSTEM, with the end of its messages as cause. */
bool process_check(struct process *process, struct error *err);

/* For a child in a session of its own, with no signal blocked or ignored. */
void process_init_attributes(posix_spawnattr_t *attributes);
