/* A reason for a miss, for people. */
#pragma once

#include "lib/base/json.h"

char *reason_text(const json_t *reason);
