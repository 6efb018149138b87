/* Which recipe a word on the command line stands for. */
#pragma once

#include "lib/recipe/recipe.h"

/*
 * Fills `recipe` from a recipe's name, file or folder. A project folder, an sdist, git+URL@REF and
 * NAME==VERSION give one that holds only a source; there, `commit` is any ref, and `sha256` may be
 * NULL. `title` is for people. Release both either way.
 */
bool catalog_resolve(const char *what, struct recipe *recipe, char **title, struct error *err);

/*
 * Loads the recipe that has the name and version of `wanted`: the shipped one, or else one of
 * FARM_RECIPES. False if there is none. Release the recipe either way.
 */
bool catalog_find_release(const struct recipe *wanted, struct recipe *recipe);
