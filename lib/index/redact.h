/*
 * Takes out of a manifest what is nobody else's business: the settings of the submitter's and the
 * worker's machines, their paths and addresses, and whatever looks like a credential.
 */
#pragma once

#include "lib/base/json.h"

#define WITHHELD "(withheld)"

/* In place. Doing it twice changes nothing more, so it also serves for a stored manifest. */
void manifest_redact(json_t *manifest);

/* Withholds the value of each NAME=VALUE in the array `assignments` that `public` does not hold, or
 * that looks like a credential. */
void assignments_withhold(json_t *assignments, const struct strvec *public);
