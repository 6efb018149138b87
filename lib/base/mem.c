#include "lib/base/mem.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void *checked(void *ptr)
{
    if (!ptr) {
        fputs("error: out of memory\n", stderr);
        abort();
    }
    return ptr;
}

void *xmalloc(size_t size)
{
    return checked(malloc(size ? size : 1));
}

void *xcalloc(size_t count, size_t size)
{
    return checked(calloc(count ? count : 1, size));
}

void *xreallocarray(void *ptr, size_t count, size_t size)
{
    return checked(reallocarray(ptr, count ? count : 1, size));
}

void auto_free(void *slot)
{
    free(*(void **)slot);
}

void auto_close(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

void *array_grow(void *items, size_t count, size_t size)
{
    if ((count & (count - 1)) == 0)
        items = xreallocarray(items, count ? 2 * count : 1, size);
    memset((char *)items + count * size, 0, size);
    return items;
}
