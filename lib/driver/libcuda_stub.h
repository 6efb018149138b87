/* The stub that a linker takes for `-lcuda`. NVIDIA's wheels have none. */
#pragma once

#include <stdbool.h>

#include "lib/base/error.h"

/* Writes lib/stubs/libcuda.so into a toolkit, from its cuda.h; nothing if it has no such header. */
bool libcuda_stub_write(const char *home, const char *cpu, struct error *err);
