/* What a user pastes to install published wheels: lines for pyproject.toml, and pip commands. */
#pragma once

#include "lib/base/json.h"

/* `wheels` are entries with a `url`, and with an `index_url` if there is an index. */
char *paste_for_uv(const json_t *wheels);
char *paste_for_pip(const json_t *wheels);
