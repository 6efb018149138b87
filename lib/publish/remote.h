/* What the targets that are reached over HTTP share. */
#pragma once

#include "lib/publish/http.h"
#include "lib/publish/target.h"

/* NULL if the variable is not set, or empty. */
const char *remote_variable(const char *name);

/* `text` as a base URL, with no slash at its end. `name` says where it came from. */
char *remote_endpoint(const char *name, const char *text, struct error *err);

/* Keeps a trimmed copy of a credential among the target's secrets, and returns that. */
const char *remote_secret(struct target *target, const char *name, const char *text,
                          struct error *err);

/* From a GET that was answered: 404 is a file that is not there. */
bool remote_sighting(struct http *http, struct sighting *seen, struct error *err);
