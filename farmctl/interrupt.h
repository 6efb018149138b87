/* SIGINT and SIGTERM as a cancel switch. A second Ctrl-C ends the process at once. */
#pragma once

#include "lib/base/cancel.h"

struct interrupt {
    struct cancel cancel;
    atomic_int signal;         /* set before the switch fires */
    atomic_bool from_terminal; /* so the whole process group has had it */
    pthread_t thread;
    bool started;
};

/* On a zeroed struct, before the process has any other thread. SIGPIPE is ignored from then on. */
void interrupt_start(struct interrupt *interrupt);

/*
 * Afterwards `signal` tells of any that had come before this call. A child that shares our terminal
 * may have ended on Ctrl-C sooner than our thread woke up.
 */
void interrupt_catch_up(struct interrupt *interrupt);

/* The signals stay blocked, since the process is about to end. */
void interrupt_release(struct interrupt *interrupt);
