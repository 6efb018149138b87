/*
 * Writes the tracer's records. It keeps no descriptor and allocates nothing, since it runs in
 * programs that close descriptors they do not know, and between vfork() and exec(). It keeps errno.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "shim/trace_format.h"

/* getenv(), unlogged. */
char *trace_variable(const char *name);

/* The same, in a list of NAME=VALUE that may be NULL. */
char *trace_value_in(char *const *list, const char *name);

/* The path of an open file, or of the working folder for AT_FDCWD; unlogged. */
bool trace_path_of(int fd, char name[PATH_MAX]);

enum {
    TRACE_SETTINGS = 5
};

/* The tracer's and farm-cc's variables as the process got them, NAME=VALUE; the log's is first. */
char *const *trace_settings(void);

/* The value of one of those, also after the process has cleared its environment. */
const char *trace_setting(const char *name);

/* The tracer's path, as LD_PRELOAD gave it. */
const char *trace_library(void);

/* Whether this is a backend or cargo, which may do anything, rather than a compiler. */
bool trace_is_thorough(void);

/* Whether an argument asks for code for this machine's own CPU or GPU. */
bool trace_means_native(const char *word);

/* Logs the loaded libraries, if there are new ones. Not between vfork() and exec(). */
void trace_libraries(void);

/* Logs a name as it is. */
void trace_name(enum trace_kind kind, const char *name);

/* `path` is relative to the descriptor `dir`, which may be AT_FDCWD. */
void trace_path(enum trace_kind kind, int dir, const char *path);

/* A change to the name itself, which counts only under TRACE_EFFECTS_VARIABLE. */
void trace_effect(int dir, const char *path);

/* A look-up that has just succeeded, or failed with errno. */
void trace_look(int dir, const char *path, bool found);

/* An open() that has just returned `fd`. */
void trace_open(int dir, const char *path, int flags, int fd);
