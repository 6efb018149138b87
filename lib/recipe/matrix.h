/* The builds that a recipe's defaults and the command line's choices add up to. */
#pragma once

#include "lib/recipe/indexes.h"
#include "lib/recipe/recipe.h"
#include "lib/recipe/request.h"

/* Adds them to the request, each with its whole spec but `subdir`. */
bool matrix_expand(const struct recipe *recipe, const char *title,
                   const struct request_options *options, const struct indexes *indexes,
                   struct request *request, struct error *err);

/* The absolute path of --like. Its symlinks stay: an environment's interpreter links to another. */
char *matrix_find_like(const struct request_options *options, struct error *err);
