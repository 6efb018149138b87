/* What is known about one build so far. build.c and setup.c fill it in; the other parts read it. */
#pragma once

#include "lib/driver/build.h"
#include "lib/driver/host.h"
#include "lib/driver/project.h"

/* SOURCE_DATE_EPOCH, and the time of every source file and wheel member: 2020-01-01. */
enum {
    JOB_EPOCH = 1577836800
};

struct job {
    const struct build_options *options;
    const struct spec *spec;
    char *home;    /* the options' home, by a path that passes through no symlink */
    char *helpers; /* the real folder of our Python files */
    char *scratch; /* a real folder that goes when the build ends */
    int scratch_lock;
    struct project project;
    struct toolkit toolkit; /* zeroed if there is none */
    struct interpreter interpreter;
    struct host host;
    json_t *lock;      /* see lock.h */
    char *environment; /* its real folder, once it is installed; NULL with --like */
};

/* Fills in the folders. Scratch folders that killed workers left behind are removed. */
bool job_init(struct job *job, const struct build_options *options, struct error *err);

/* Also after job_init() has failed. */
void job_release(struct job *job);

/* Reports that the build enters a phase. */
void job_phase(const struct job *job, const char *name);
