/* C strings. A returned `char *` is the caller's to free. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/base/error.h"

/* NULL gives NULL. */
char *xstrdup(const char *text);

/* Copies exactly `length` bytes, NULs too, and adds one. It is no upper limit. */
char *xstrndup(const char *text, size_t length);
char *str_format(const char *format, ...) PRINTF(1, 2);
char *str_vformat(const char *format, va_list args) PRINTF(1, 0);

/* These free what `slot` held. The first takes over `text`, and the second copies it. */
void str_assign(char **slot, char *text);
void str_assign_copy(char **slot, const char *text);

/* NULL equals only NULL. */
bool str_equal(const char *a, const char *b);
bool str_starts(const char *text, const char *prefix);
bool str_ends(const char *text, const char *suffix);

/* What follows the prefix, or NULL if the text does not start with it. */
const char *str_after(const char *text, const char *prefix);

/* Drops white space from both ends, in place. */
char *str_trim(char *text);

/* A variable of this process; NULL if it is not set, or empty. */
const char *str_variable(const char *name);

/* The whole text must be decimal digits. */
bool str_to_u64(const char *text, uint64_t *value);
