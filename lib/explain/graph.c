#include "lib/explain/graph.h"

#include <stdlib.h>

#include "lib/base/mem.h"

#define PIECE(pointer) CONTAINER_OF(pointer, struct piece, item)

void graph_release(struct graph *graph)
{
    for (size_t i = 0; i < graph->count; i++)
        free(graph->pieces[i].dependents);
    free(graph->pieces);
}

void graph_add(struct graph *graph, int64_t ms, bool running)
{
    *ARRAY_PUSH(graph->pieces, graph->count) = (struct piece){ms, running};
}

void graph_link(struct graph *graph, size_t earlier)
{
    struct piece *piece = &graph->pieces[earlier];
    *ARRAY_PUSH(piece->dependents, piece->dependent_count) = graph->count - 1;
    graph->pieces[graph->count - 1].link_count++;
}

const struct piece *graph_longest_chain(struct graph *graph)
{
    const struct piece *first = NULL;
    for (size_t i = graph->count; i--;) {
        struct piece *piece = &graph->pieces[i];
        for (size_t j = 0; j < piece->dependent_count; j++) {
            struct piece *later = &graph->pieces[piece->dependents[j]];
            if (!piece->next || later->chain_ms > piece->next->chain_ms)
                piece->next = later;
        }
        piece->chain_ms = piece->ms + (piece->next ? piece->next->chain_ms : 0);
        if (!first || piece->chain_ms >= first->chain_ms)
            first = piece;
    }
    return first;
}

static bool starts_before(const struct heap_item *a, const struct heap_item *b)
{
    if (PIECE(a)->running != PIECE(b)->running)
        return PIECE(a)->running;
    return PIECE(a)->chain_ms > PIECE(b)->chain_ms;
}

static bool ends_before(const struct heap_item *a, const struct heap_item *b)
{
    return PIECE(a)->end_ms < PIECE(b)->end_ms;
}

static struct piece *take_first(struct heap *heap, heap_order *before)
{
    struct heap_item *item = heap->items[0];
    heap_remove(heap, item, before);
    return PIECE(item);
}

int64_t graph_duration(struct graph *graph, size_t cores)
{
    AUTO(heap) ready = {0};
    AUTO(heap) running = {0};
    graph_longest_chain(graph);
    for (size_t i = 0; i < graph->count; i++) {
        struct piece *piece = &graph->pieces[i];
        piece->awaited = piece->link_count;
        if (!piece->awaited)
            heap_add(&ready, &piece->item, starts_before);
    }
    int64_t now_ms = 0;
    while (ready.count || running.count) {
        if (ready.count && (!running.count || running.count < cores)) {
            struct piece *piece = take_first(&ready, starts_before);
            piece->end_ms = now_ms + piece->ms;
            heap_add(&running, &piece->item, ends_before);
            continue;
        }
        const struct piece *ended = take_first(&running, ends_before);
        now_ms = ended->end_ms;
        for (size_t i = 0; i < ended->dependent_count; i++) {
            struct piece *later = &graph->pieces[ended->dependents[i]];
            if (--later->awaited == 0)
                heap_add(&ready, &later->item, starts_before);
        }
    }
    return now_ms;
}
