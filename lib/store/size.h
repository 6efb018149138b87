/* Amounts of bytes, as people write and read them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/base/error.h"

#define DEFAULT_CACHE_LIMIT (UINT64_C(20) << 30)
#define FULL_DISK_HINT \
    FREE_SOME_SPACE " on that disk, for example with `farmctl cache gc --to SIZE`"

/* "0", or a whole number with K, M, G or T, which are powers of 1024. At most INT64_MAX. */
bool size_parse(const char *text, uint64_t *bytes);

/* "812 B", "1.5 GiB". Use as size_text(bytes).text. */
struct size_text {
    char text[24];
};
struct size_text size_text(uint64_t bytes);
