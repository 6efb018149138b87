/* A recipe's source, wherever it comes from, as a tree that is not patched yet. {0} is empty. */
#pragma once

#include "lib/recipe/indexes.h"
#include "lib/recipe/recipe.h"
#include "lib/recipe/request.h"
#include "lib/recipe/shelf.h"

struct source {
    struct tree tree;
    /* Where the recipe's folder lies, if the tree had to be the whole checkout around it. */
    char *within;
};

/* `options->source`, if set, takes the place of the recipe's own. */
bool source_load(const struct shelf *shelf, const struct recipe *recipe,
                 const struct request_options *options, const struct indexes *indexes,
                 struct source *source, struct error *err);
void source_release(struct source *source);

/* Fails unless the tree has a pyproject.toml or a setup.py in `dir`, which may be "". */
bool source_check_project(const struct source *source, const char *dir, struct error *err);
