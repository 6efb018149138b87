/* A limit on the memory that processes use together, where cgroup v2 lets this user set one. */
#pragma once

#include <stdint.h>

#include "lib/base/error.h"

/*
 * Splits `own`, the folder of our cgroup, in two: we move to one half, and the other gets the
 * limit. Gives the second's file of processes, for struct sandbox. Call it before any child is
 * started. NULL, with nothing changed, unless the cgroup was delegated to us and holds no other
 * process.
 */
char *cgroup_make_limited(const char *own, uint64_t bytes, struct error *err);
