/*
 * Keeps a cached folder, such as a Python environment, from being trimmed while it is in use. A
 * hold is a lock, so it works between processes and ends with a crash. Whoever fills the folder
 * NAME, or NAME.SUFFIX beside it, locks the file NAME.lock meanwhile, which keeps them too.
 */
#pragma once

#include <stdbool.h>

/* The folders that one job holds. Thread-safe. */
struct holds;

struct holds *holds_new(void);
void holds_free(struct holds *holds);

/* Records a use of the folder, and holds it. False if it is not there. */
bool holds_add(struct holds *holds, const char *dir);

/* The same, for a command that does one job and ends. */
bool hold_folder_until_exit(const char *dir);

/* Holds it until the descriptor is closed, and records no use. -1 if it is not there. */
int hold_folder(const char *dir);

/* For the trimmer: keeps every hold away until the descriptor is closed. -1 if there is one. */
int hold_exclude(const char *dir);
