/* The part of a spec that is the same in every cell of a matrix, and is copied as it was given. */
#pragma once

#include "lib/recipe/indexes.h"
#include "lib/recipe/recipe.h"
#include "lib/recipe/request.h"

void spec_fill(struct spec *spec, const struct recipe *recipe, const char *title,
               const struct request_options *options, const struct indexes *indexes);
