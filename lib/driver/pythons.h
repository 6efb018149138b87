/*
 * Finding a job's interpreter. A search takes a good part of a second where PATH holds version
 * managers, so callers first try where it was before.
 */
#pragma once

#include "lib/driver/build_job.h"

/* These set the job's interpreter. `path` may be NULL, and so may the `version` to find. */
bool pythons_try(struct build_job *job, const char *path, const char *version);
bool pythons_find(struct build_job *job, const char *version, struct error *err);

/* Notes the job's interpreter in its home, and tries the one that was noted last. */
void pythons_note(const struct build_job *job);
bool pythons_try_noted(struct build_job *job, const char *version);
