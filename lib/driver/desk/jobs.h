/* Tells build systems how many jobs to run at once. */
#pragma once

#include "lib/base/strvec.h"

/* ninja reads no variable, so its stand-in makes an option of this one. */
#define JOBS_VARIABLE "FARM_JOBS"

/* Sets each system's variable, unless `env` has a setting for that system already. */
void jobs_set(struct strvec *env, unsigned jobs);
