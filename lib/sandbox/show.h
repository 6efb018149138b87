/*
 * The rule for what a sandbox shows of this machine: software, read-only, and no settings, keys or
 * homes. docs/sandbox.md states it for users. These functions may be called in any order, and skip
 * what is missing.
 */
#pragma once

#include "lib/sandbox/sandbox.h"

/* Names this worker's home, a real path that the caller keeps. Call it before any thread starts. */
void show_set_worker_home(const char *dir);

/* Whether a real path lies in that home, or in a private folder of FARM_HOME. */
bool show_is_farm_state(const char *real);

/* Shows a real path at `seen`, but for the homes below it. */
void show_tree(struct sandbox *sandbox, const char *real, const char *seen);

/* Shows at `seen` the software that is installed in a real prefix, which may be a home. */
void show_prefix(struct sandbox *sandbox, const char *real, const char *seen);

/* Shows a real folder that Python imports from. False if it holds nothing to import. */
bool show_modules(struct sandbox *sandbox, const char *real);

/* Shows the real folder of a version manager such as pyenv, unless it is a home. */
void show_version_manager(struct sandbox *sandbox, const char *real);

/* Puts a symlink at `seen`, in place of what is shown there. Its folder must be shown before. */
void show_link(struct sandbox *sandbox, const char *target, const char *seen);
