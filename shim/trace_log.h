/*
 * Writes the tracer's records. It keeps no descriptor and allocates nothing, since it runs in
 * programs that close descriptors they do not know, and between vfork() and exec(). It keeps errno.
 */
#pragma once

#include <stdbool.h>

#include "shim/trace_format.h"

/* getenv(), unlogged. */
char *trace_variable(const char *name);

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

/* An exec() that is about to be tried, on PATH if `search`. */
void trace_exec(const char *program, bool search);
