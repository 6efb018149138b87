/* Makes many files or folders durable at once. */
#pragma once

#include "lib/base/strvec.h"

bool sync_paths(const struct strvec *paths, struct error *err);
