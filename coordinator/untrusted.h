/* What a build from an untrusted token may not ask of a worker. */
#pragma once

#include "lib/base/error.h"
#include "proto/farm.pb-c.h"

/*
 * A driver runs interpreters and compilers outside the sandbox to learn their versions, so such a
 * build may name none by path. Rewrites the spec, and marks it for the driver.
 */
bool untrusted_confine(Farm__BuildRequest *request, struct error *err);

/*
 * Whether the token itself may store a record of this kind. A driver believes its scope's locks,
 * which name an interpreter and a toolkit's packages, so only drivers on workers may write those.
 */
bool untrusted_may_claim(const char *kind, struct error *err);
