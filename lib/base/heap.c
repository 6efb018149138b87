#include "lib/base/heap.h"

#include <stdlib.h>

#include "lib/base/mem.h"

static void set(struct heap *heap, size_t position, struct heap_item *item)
{
    heap->items[position] = item;
    item->position = position;
}

/* Puts the item into the hole at `at`, moving the hole up or down as the order needs. */
static void fill(struct heap *heap, size_t at, struct heap_item *item, heap_order *before)
{
    while (at > 0 && before(item, heap->items[(at - 1) / 2])) {
        set(heap, at, heap->items[(at - 1) / 2]);
        at = (at - 1) / 2;
    }
    for (size_t child; (child = 2 * at + 1) < heap->count; at = child) {
        if (child + 1 < heap->count && before(heap->items[child + 1], heap->items[child]))
            child++;
        if (!before(heap->items[child], item))
            break;
        set(heap, at, heap->items[child]);
    }
    set(heap, at, item);
}

void heap_release(struct heap *heap)
{
    free(heap->items);
    *heap = (struct heap){0};
}

void heap_add(struct heap *heap, struct heap_item *item, heap_order *before)
{
    if (heap->count == heap->capacity) {
        heap->capacity = 2 * heap->capacity + 4;
        heap->items = xreallocarray(heap->items, heap->capacity, sizeof(struct heap_item *));
    }
    fill(heap, heap->count++, item, before);
}

void heap_remove(struct heap *heap, struct heap_item *item, heap_order *before)
{
    struct heap_item *last = heap->items[--heap->count];
    if (last != item)
        fill(heap, item->position, last, before);
}

void heap_update(struct heap *heap, struct heap_item *item, heap_order *before)
{
    fill(heap, item->position, item, before);
}
