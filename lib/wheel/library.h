/* Shared libraries and symbols, as far as their names tell where they come from. */
#pragma once

#include <stdbool.h>

enum library_origin {
    LIBRARY_SYSTEM = 1, /* every manylinux system has it */
    LIBRARY_TORCH = 2,
    LIBRARY_CUDA = 4,
    LIBRARY_DRIVER = 8, /* it comes with the GPU's driver, and must match that */
    LIBRARY_PYTHON = 16,
};

/* Any number of those; 0 for a library that is not known. */
unsigned library_origin(const char *name);

/* At most one of LIBRARY_TORCH, LIBRARY_CUDA and LIBRARY_PYTHON. */
unsigned symbol_origin(const char *name);

/* The name that the GPU's driver gives a library of LIBRARY_DRIVER; NULL for any other. */
const char *library_of_driver(const char *name);

/* Whether it is a library for reading symbol tables and debug info. */
bool library_reads_symbols(const char *name);
