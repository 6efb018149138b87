/* Allocation that cannot fail, and ownership that survives early returns. */
#pragma once

#include <stddef.h>

void *xmalloc(size_t size);
void *xcalloc(size_t count, size_t size);
void *xreallocarray(void *ptr, size_t count, size_t size);

void auto_free(void *slot);
void auto_close(int *fd); /* leaves -1, so it may be called before the end of the scope too */

#define AUTO_FREE __attribute__((cleanup(auto_free)))
#define AUTO_CLOSE __attribute__((cleanup(auto_close)))

/* AUTO(strbuf) text = {0}; calls strbuf_release() at the end of the scope. */
#define AUTO(type) __attribute__((cleanup(type##_release))) struct type

/* AUTO_PTR(store) store = ...; calls store_free(). The type's header says DEFINE_AUTO_PTR(store).
 */
#define AUTO_PTR(type) __attribute__((cleanup(type##_auto_free))) struct type *
#define DEFINE_AUTO_PTR(type)                               \
    static inline void type##_auto_free(struct type **slot) \
    {                                                       \
        if (*slot)                                          \
            type##_free(*slot);                             \
    }

/* Hands a pointer or descriptor to a new owner. */
#define MOVE(ptr)                       \
    ({                                  \
        __typeof__(ptr) moved_ = (ptr); \
        (ptr) = NULL;                   \
        moved_;                         \
    })
#define MOVE_FD(fd)        \
    ({                     \
        int moved_ = (fd); \
        (fd) = -1;         \
        moved_;            \
    })

#define NEW(type) ((type *)xcalloc(1, sizeof(type)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(ptr, type, member) ((type *)((char *)(ptr)-offsetof(type, member)))

/* Makes room for element `count`, and zeroes it. The capacity is implied by the count. */
void *array_grow(void *items, size_t count, size_t size);

/* Appends a zeroed element to an array that only this macro has grown, and returns its address. */
#define ARRAY_PUSH(items, count) \
    ((items) = array_grow((items), (count), sizeof(__typeof__(*(items)))), &(items)[(count)++])
