/* A binary heap whose items know their place in it. {0} is empty. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct heap_item {
    size_t position;
};

struct heap {
    struct heap_item **items; /* the first is the best */
    size_t count, capacity;
};

/* Every call on one heap gives the same order. */
typedef bool heap_order(const struct heap_item *a, const struct heap_item *b);

void heap_release(struct heap *heap);
void heap_add(struct heap *heap, struct heap_item *item, heap_order *before);
void heap_remove(struct heap *heap, struct heap_item *item, heap_order *before);

/* What the item is ordered by has changed. */
void heap_update(struct heap *heap, struct heap_item *item, heap_order *before);
