/*
 * What farmctl prints. Much of it was written by a package's build, so control characters and
 * escape sequences are dropped on the way. Each call writes whole lines, which threads cannot mix.
 * On a terminal a few words get a colour, unless NO_COLOR is set.
 */
#pragma once

#include "lib/base/json.h"

enum {
    STATUS_CANCELLED = 130
};

/* The text with only newlines and tabs left of its control characters. */
char *terminal_clean(const char *text);

/* Prints each line of the text after `prefix`. The last needs no newline. */
void terminal_print(FILE *stream, const char *prefix, const char *format, ...) PRINTF(3, 4);

/* Whether standard error is a terminal that can redraw lines. */
bool terminal_is_live(void);

/* On such a one: lines that stay below all that is printed, cut to its size, until the next call.
 */
void terminal_set_footer(const struct strvec *lines);

/* On standard output, as one line of ASCII. */
void terminal_json(const json_t *value);

void terminal_error(FILE *stream, const char *prefix, const struct error *err);

/* From the data of a `warning` event. */
void terminal_warning(FILE *stream, const char *prefix, const json_t *warning);

/* Prints the error on standard error, and returns its exit status. */
int terminal_fail(const struct error *err);
