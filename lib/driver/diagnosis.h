/* Why a backend failed, told from the end of its output. */
#pragma once

#include "lib/base/error.h"

/*
 * Sets the cause, and for a known failure a hint. With `compile_failed` the error has its cause
 * already, and only a known failure of compiles replaces it.
 */
void diagnose(const char *output, bool compile_failed, struct error *err);
