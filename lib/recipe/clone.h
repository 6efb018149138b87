/* A commit of a repository elsewhere, with its submodules, as a checkout of it would be sent. */
#pragma once

#include "lib/recipe/shelf.h"

/* What a branch or tag led to is remembered, unless `refresh`. No credential is kept on disk. */
bool clone_load(const struct shelf *shelf, const char *url, const char *ref, bool refresh,
                struct tree *tree, struct error *err);
