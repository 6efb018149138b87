/*
 * A wheel's check: the last part of the build that made it, or a build of its own. It holds the
 * build's lease while a worker runs it. A place that cannot run it is not tried again, and with
 * none left the wheel is "not checked".
 */
#pragma once

#include "coordinator/build.h"

/*
 * Starts one if the build asks for it, and is then true. `built` is the driver's result, or NULL
 * for a build that is only a check.
 */
bool check_begin(struct build *build, const Farm__BuildResult *built);
void check_free(struct check *check);

/* The worker has answered with this failure, or none; or it is gone. */
void check_end_turn(struct build *build, const struct error *failure);

/* False while a wheel that was just built has yet to ask: no build may take its driver's place. */
bool checks_dispatch(struct coordinator *co);

/* Its check can only go on once a worker joins or takes work again. */
bool check_lacks_worker(const struct build *build);

/* False, with the build's error, if the check failed or fell short of what was required. */
bool check_is_satisfied(const struct build *build, struct error *err);
