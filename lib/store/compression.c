#include "lib/store/compression.h"

#include <stdlib.h>
#include <zstd.h>

#include "lib/base/mem.h"

enum {
    LEVEL = 1,       /* a worker's cores are for compiling */
    WINDOW_LOG = 23, /* what a stream may make us hold; the format advises writers to keep to it */
};

void compress_frame(const void *data, size_t length, struct strbuf *out)
{
    size_t room = ZSTD_compressBound(length);
    size_t made = ZSTD_compress(strbuf_reserve(out, room), room, data, length, LEVEL);
    if (ZSTD_isError(made))
        abort();
    strbuf_set_length(out, out->length + made);
}

void expander_release(struct expander *expander)
{
    ZSTD_freeDCtx(MOVE(expander->state));
}

bool expander_add(struct expander *expander, const void *data, size_t length, uint64_t limit,
                  struct error *err)
{
    if (!expander->state) {
        if (!(expander->state = ZSTD_createDCtx()))
            abort();
        ZSTD_DCtx_setParameter(expander->state, ZSTD_d_windowLogMax, WINDOW_LOG);
    }
    char chunk[64 << 10];
    ZSTD_inBuffer in = {data, length};
    uint64_t total = 0;
    for (bool more = length > 0; more;) {
        ZSTD_outBuffer out = {chunk, sizeof(chunk)};
        size_t status = ZSTD_decompressStream(expander->state, &out, &in);
        if (ZSTD_isError(status))
            return error_set(err, ERROR_INVALID, "the compressed bytes cannot be read: %s",
                             ZSTD_getErrorName(status));
        total += out.pos;
        if (total > limit)
            return error_set(err, ERROR_INVALID,
                             "%zu compressed bytes expand to more than the %llu that they may",
                             length, (unsigned long long)limit);
        if (!expander->take(expander->context, chunk, out.pos, err))
            return false;
        expander->in_frame = status != 0;
        more = in.pos < in.size || (expander->in_frame && out.pos == out.size);
    }
    return true;
}

bool expander_finish(const struct expander *expander, struct error *err)
{
    return !expander->in_frame ||
           error_set(err, ERROR_INVALID, "the compressed bytes are cut short");
}

static bool append(void *out, const void *data, size_t length, struct error *err)
{
    (void)err;
    strbuf_add(out, data, length);
    return true;
}

bool expand_all(const void *data, size_t length, uint64_t limit, struct strbuf *out,
                struct error *err)
{
    AUTO(expander) expander = {append, out};
    return expander_add(&expander, data, length, limit, err) && expander_finish(&expander, err);
}
