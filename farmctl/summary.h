/* A report, for people. */
#pragma once

#include "lib/base/json.h"

/* The build's state, wheels and counters, and its error. `wall_ms` is 0 if it is not known. */
void summary_print(FILE *stream, const json_t *report, int64_t wall_ms);

/* Only the counters. */
void summary_print_counts(FILE *stream, const char *prefix, const json_t *report);

/* "0.4 s", "2 min 14 s". Use as summary_duration(ms).text. */
struct duration_text {
    char text[48];
};
struct duration_text summary_duration(int64_t ms);

/* What a user would run after a build that succeeded. A failure has its hint. */
void summary_print_next(FILE *stream, const json_t *report);
