/* Blobs as they cross a network: zstd. */
#pragma once

#include <stdint.h>

#include "lib/base/strbuf.h"

/* Appends one whole frame. A stream is any number of them. */
void compress_frame(const void *data, size_t length, struct strbuf *out);

/* Takes a stream in pieces, cut anywhere. Fill the first group of members. */
struct expander {
    bool (*take)(void *context, const void *data, size_t length, struct error *err);
    void *context;

    struct ZSTD_DCtx_s *state;
    bool in_frame;
};

void expander_release(struct expander *expander);

/*
 * Bytes that are not zstd, need a window above 8 MiB, or give more than `limit` bytes in this one
 * call are ERROR_INVALID.
 */
bool expander_add(struct expander *expander, const void *data, size_t length, uint64_t limit,
                  struct error *err);

/* ERROR_INVALID if the stream stopped within a frame. */
bool expander_finish(const struct expander *expander, struct error *err);

/* Appends what a whole stream holds, which may be `limit` bytes at most. */
bool expand_all(const void *data, size_t length, uint64_t limit, struct strbuf *out,
                struct error *err);
