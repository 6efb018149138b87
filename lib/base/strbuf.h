/* A growing run of bytes. {0} is empty. Once `data` is set, a NUL follows its `length` bytes. */
#pragma once

#include <stddef.h>

#include "lib/base/error.h"

struct strbuf {
    char *data;
    size_t length, capacity;
};

void strbuf_release(struct strbuf *buf);

/* Makes room for `extra` more bytes, and returns where they go. */
char *strbuf_reserve(struct strbuf *buf, size_t extra);

/* Cuts the buffer, or takes in bytes written after strbuf_reserve(). */
void strbuf_set_length(struct strbuf *buf, size_t length);

void strbuf_add(struct strbuf *buf, const void *data, size_t length);
void strbuf_add_char(struct strbuf *buf, char c);
void strbuf_add_str(struct strbuf *buf, const char *text);
void strbuf_addf(struct strbuf *buf, const char *format, ...) PRINTF(2, 3);

/* Never NULL. */
const char *strbuf_str(const struct strbuf *buf);

/* Hands the text to the caller, and leaves the buffer empty. Never NULL. */
char *strbuf_detach(struct strbuf *buf);

/* Once it holds more than twice `bytes`, drops all but the last `bytes`. */
void strbuf_keep_tail(struct strbuf *buf, size_t bytes);
