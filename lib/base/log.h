/* The programs' own log, on standard error, as docs/monitoring.md describes it. Thread-safe. */
#pragma once

#include "lib/base/error.h"

/* `key` says what kind of thing the message is about, such as "build", and `value` which. */
void log_line(const char *level, const char *key, const char *value, const char *format, ...)
    PRINTF(4, 5);

#define log_info_on(...) log_line("info", __VA_ARGS__)
#define log_warning_on(...) log_line("warning", __VA_ARGS__)
#define log_info(...) log_info_on(NULL, NULL, __VA_ARGS__)
#define log_warning(...) log_warning_on(NULL, NULL, __VA_ARGS__)
