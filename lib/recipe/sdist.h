/* Finding an sdist through the simple repository API (PEP 503 and 691). {0} is empty. */
#pragma once

#include "lib/base/cancel.h"
#include "lib/recipe/indexes.h"
#include "lib/recipe/recipe.h"

struct sdist {
    char *url;    /* with the index's credentials, if it is on the index's host */
    char *sha256; /* as the index gives it, or NULL */
};

/*
 * The sdist of the recipe's name and version, from the first index that has one. Of several, it is
 * the one with the recipe's hash, if any. None is ERROR_INVALID.
 */
bool sdist_find(const struct indexes *indexes, const struct recipe *recipe, struct cancel *cancel,
                struct sdist *sdist, struct error *err);
void sdist_release(struct sdist *sdist);
