/* `farmctl backup`. */
#pragma once

#include "farmctl/options.h"

int command_backup(const struct options *options);
