/* The part of a spec that says how its wheel is checked. */
#pragma once

#include "lib/recipe/recipe.h"
#include "lib/recipe/request.h"

/* What the recipe and the options say replaces what the spec had. */
bool check_fill(struct spec *spec, const struct recipe *recipe,
                const struct request_options *options, struct error *err);

/*
 * Turns a build's spec into that of its wheel's check: versions become those of the report's
 * `environment`, and `arch` what the `audit` found. Without an environment it is one already.
 */
void check_aim(struct spec *spec, const json_t *environment, const json_t *audit);
