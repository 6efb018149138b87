/* Any finished wheel, read for its check. */
#pragma once

#include "lib/wheel/wheel.h"

struct inspection {
    struct wheel wheel;
    struct pack_options options;

    struct strvec arch, requirements;
    bool uses_torch;
    bool uses_driver;             /* a binary needs libcuda.so.1 */
    struct strvec driver_imports; /* all the symbols that those binaries import */
    unsigned oldest_python;       /* N for 3.N; 0 if it does not say */
    /* What its name and binaries say of where it runs. Each may be NULL. */
    char *python; /* "3.11" or "3.13t", if it is for that one alone */
    char *torch;  /* "2.11" */
    char *cuda;   /* "13.0", or only "13" */
};

/* As wheel_open(). The inspection must not be moved afterwards. */
bool inspection_open(struct inspection *inspection, const char *path, const char *name,
                     const char *scratch, struct cancel *cancel, struct error *err);
void inspection_release(struct inspection *inspection);

/*
 * Its native modules for this Python, by dotted name: each one's `path` in site-packages, and
 * `for_python`, which is false of a library that is only to be loaded. `expected` are modules in
 * any case.
 */
json_t *inspection_list_modules(struct inspection *inspection, const char *python,
                                const struct strvec *expected, struct error *err);
