/* A Python interpreter of this machine, as it describes itself. It imports no package for that. */
#pragma once

#include "lib/base/cancel.h"
#include "lib/base/json.h"

struct interpreter {
    char *executable;
    char *version;         /* "3.11", or "3.13t" for a free-threaded one */
    char *release;         /* all that tells its builds apart: version, date, compiler, ABI flags */
    struct strvec folders; /* its prefixes, and what else it imports from */
    char *user_base;       /* if it imports from the user's own packages; else NULL */
};

void interpreter_release(struct interpreter *interpreter);

/* Describes the interpreter at `path` by itself, without any environment around it. */
bool interpreter_probe(const char *helpers, const char *path, struct cancel *cancel,
                       struct interpreter *interpreter, struct error *err);

/*
 * Describes it with its packages: {"torch", "distributions"}. A requirement whose distribution it
 * lacks is ERROR_INVALID; versions are the user's own choice.
 */
json_t *interpreter_probe_packages(const char *helpers, const char *path,
                                   const struct strvec *requirements, struct cancel *cancel,
                                   struct interpreter *interpreter, struct error *err);

/* The torch in the folder `site`: {"version", "cuda", "cxx11_abi"}, or JSON's null. */
json_t *interpreter_probe_torch(const char *helpers, const struct interpreter *interpreter,
                                const char *site, struct cancel *cancel, struct error *err);
