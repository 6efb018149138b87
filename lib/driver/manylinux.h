/* The compilers of --manylinux: a pinned gcc that links against an old glibc and C++ runtime. */
#pragma once

#include "lib/driver/build_job.h"

/* Fills the job's `supplied_compilers`, whose bin/ then holds gcc, g++ and their kin. */
bool manylinux_supply(struct build_job *job, struct error *err);
