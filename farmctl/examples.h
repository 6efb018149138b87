/* The examples of --help. */
#pragma once

#include <stdio.h>

/* Of that command, or with NULL those to start with. */
void examples_print(const char *command, FILE *stream);
