/* The programs' own log: one line a message, on standard error. Thread-safe. */
#pragma once

#include "lib/base/error.h"

void log_info(const char *format, ...) PRINTF(1, 2);
void log_warning(const char *format, ...) PRINTF(1, 2);
