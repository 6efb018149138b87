/*
 * uv, which finds interpreters, resolves requirements and installs them. It runs outside the
 * sandbox, so it is never allowed to build anything. It reads no configuration of the worker's:
 * the indexes are the spec's.
 */
#pragma once

#include "lib/base/cancel.h"
#include "lib/recipe/spec.h"

/* A program beside our own, or else on PATH; NULL if there is none. */
char *installer_find_program(const char *name);

/* The path of a Python of this version, which uv installs if it must. NULL asks for python3. */
char *installer_find_python(const char *version, struct cancel *cancel, struct error *err);

/*
 * The pinned, hashed list that meets the requirements, with the spec's torch whatever they say.
 * It writes a file into the folder `scratch`.
 */
char *installer_resolve(const struct spec *spec, const char *python,
                        const struct strvec *requirements, const char *scratch,
                        struct cancel *cancel, struct error *err);

/* Makes the new folder `dir` a virtual environment of a resolved list. It may be moved. */
bool installer_install(const struct spec *spec, const char *python, const char *resolved,
                       const char *dir, struct cancel *cancel, struct error *err);

/* Makes the new folder `dir` hold the files of a resolved list, and no environment. */
bool installer_unpack(const struct spec *spec, const char *python, const char *resolved,
                      const char *dir, struct cancel *cancel, struct error *err);

/*
 * Installs a resolved list as it is for this CPU type, over what is there: into the folder `dir`,
 * or if that is NULL, into the environment `python`.
 */
bool installer_force(const struct spec *spec, const char *python, const char *resolved,
                     const char *cpu, const char *dir, struct cancel *cancel, struct error *err);

/* The local version, such as "cu130", that is preferred on the spec's torch index; or NULL. */
char *installer_torch_variant(const struct spec *spec);
