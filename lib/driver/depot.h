/*
 * Folders of the worker's that are installed once, shared by builds, and never changed. One gets
 * its name only when all of it is on the disk. Trusted and untrusted builds never share one.
 */
#pragma once

#include "lib/driver/build_job.h"

/* Makes the new folder `dir`, which is moved afterwards. */
typedef bool depot_fill(const struct build_job *job, const void *context, const char *dir,
                        struct error *err);

/*
 * The real folder that `identity` names within `place`, a folder of the job's home. It is filled
 * first if need be, and it waits for whoever is filling it. It is not trimmed until the job ends.
 */
char *depot_get(const struct build_job *job, const char *place, const char *identity,
                depot_fill *fill, const void *context, struct error *err);
