/*
 * The C file in which fatbinary embeds a fatbin. Its data stand in one asm statement, which gcc
 * hands to the assembler as it is. A `frame` is that file for a fatbin with no code.
 */
#pragma once

#include <stdbool.h>

#include "lib/base/strbuf.h"

/* Makes one whose data the assembler reads from `path`. False if the frame is not understood. */
bool fatbin_source_refer(const struct strbuf *frame, const char *path, struct strbuf *source);

/* Whether `source` is that frame around exactly these bytes. */
bool fatbin_source_holds(const struct strbuf *source, const struct strbuf *frame,
                         const struct strbuf *fatbin);
