/* Reading a tree, or part of one, from its Directory messages. */
#pragma once

#include "lib/base/map.h"
#include "lib/store/tree.h"

/*
 * tree_decode(), but if `wanted` is not NULL it enters only the folders whose paths are its keys.
 * The others go into `unread`, each with a struct digest that the map must free.
 */
bool tree_read(const struct digest *root, const struct blob_reader *reader,
               const struct map *wanted, struct tree *tree, struct map *unread, struct error *err);
