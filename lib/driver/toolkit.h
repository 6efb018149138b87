/* A CUDA toolkit that is installed on this machine. */
#pragma once

#include "lib/base/strvec.h"

struct toolkit {
    char *home;    /* its real folder, which holds bin/nvcc */
    char *version; /* "13.0" */
};

void toolkit_release(struct toolkit *toolkit);

/*
 * The folder of the toolkit that an environment leads to, as torch would find it: CUDA_HOME,
 * CUDA_PATH, the first nvcc on PATH, /usr/local/cuda. NULL if there is none. It starts no process.
 */
char *toolkit_home(const struct strvec *env);

/*
 * The toolkit of this version, or any if NULL: at `hint`, where our own environment leads, or in
 * the usual places. If there is none: ERROR_INVALID, naming those that there are.
 */
bool toolkit_find(const char *version, const char *hint, struct toolkit *toolkit,
                  struct error *err);
