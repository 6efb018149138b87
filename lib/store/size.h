/* How large a cache may grow, and what to do when its disk is full. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/units.h"

#define DEFAULT_CACHE_LIMIT (UINT64_C(20) << 30)
#define FULL_DISK_HINT \
    FREE_SOME_SPACE " on that disk, for example with `farmctl cache gc --to SIZE`"
