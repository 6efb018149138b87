/* Small additions to jansson. */
#pragma once

#include <jansson.h>

#include "lib/base/digest.h"
#include "lib/base/strvec.h"

#define AUTO_JSON json_auto_t

/* A JSON string for any bytes: NUL and what is not UTF-8 become U+FFFD. NULL gives null. */
json_t *json_bytes(const char *data, size_t length);
json_t *json_text(const char *text);
json_t *json_strings(const struct strvec *texts);

/* A member of the wrong type, or none, reads as NULL, 0 or false. */
const char *json_get_string(const json_t *object, const char *name);
int64_t json_get_int(const json_t *object, const char *name);
bool json_get_bool(const json_t *object, const char *name);
void json_get_strings(const json_t *object, const char *name, struct strvec *texts);

/* Of the file that the members `sha256` and `size` describe. */
bool json_get_digest(const json_t *file, struct digest *digest, struct error *err);

json_t *json_parse(const char *text, struct error *err);

/* Compact, with sorted keys, so that equal values give equal text. */
char *json_canonical(const json_t *value);
