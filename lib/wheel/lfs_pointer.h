/* What a clone holds in place of a large file, where Git LFS has not fetched that. */
#pragma once

#include "lib/wheel/contents.h"

/* ERROR_PACKAGE if the member is a pointer. */
bool lfs_pointer_refuse(const struct member *member, struct error *err);

/* ERROR_PACKAGE if the binary `name` holds one, as after .incbin, #embed or xxd. */
bool lfs_pointer_refuse_embedded(const char *name, const char *file, struct error *err);
