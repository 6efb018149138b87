/* A compile's options that ask for debug info in host code. */
#pragma once

#include "lib/compile/command.h"

/*
 * Fills `kept` with `words`, which `command` was parsed from, less those options. False if it has
 * none, or if anything else about the compile may rely on them. Those in files and variables stay.
 */
bool debug_options_drop(const struct command *command, const struct strvec *words,
                        struct strvec *kept);
