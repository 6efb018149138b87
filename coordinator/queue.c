#include "coordinator/queue.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

struct share_key {
    char text[20];
};

static struct share_key share_key(uint64_t build)
{
    struct share_key key;
    snprintf(key.text, sizeof(key.text), "%" PRIx64, build);
    return key;
}

static bool task_before(const struct heap_item *a, const struct heap_item *b)
{
    return rank_before(&CONTAINER_OF(a, struct task, item)->rank,
                       &CONTAINER_OF(b, struct task, item)->rank);
}

static bool share_before(const struct share *a, const struct share *b)
{
    return a->slots != b->slots ? a->slots < b->slots : a->turn < b->turn;
}

static bool strand_before(const struct heap_item *a, const struct heap_item *b)
{
    return share_before(CONTAINER_OF(a, struct strand, item)->share,
                        CONTAINER_OF(b, struct strand, item)->share);
}

bool queue_before(const struct task *a, const struct task *b)
{
    return a->share == b->share ? rank_before(&a->rank, &b->rank)
                                : share_before(a->share, b->share);
}

static size_t lane_of(const struct task *task)
{
    size_t size = 0;
    for (uint64_t units = task->memory >> 29; units && size + 1 < LANE_SIZES; units >>= 1)
        size++;
    return (size_t)task_kind(task) * LANE_SIZES + size;
}

static void share_free(void *value)
{
    struct share *share = value;
    for (size_t lane = 0; lane < LANES; lane++)
        heap_release(&share->strands[lane].tasks);
    free(share);
}

static void free_if_unused(struct queue *queue, const struct share *share)
{
    if (!share->members && !share->slots)
        share_free(map_remove(&queue->shares, share_key(share->build).text));
}

void queue_release(struct queue *queue)
{
    for (size_t lane = 0; lane < LANES; lane++)
        heap_release(&queue->lanes[lane]);
    queue->shares.free_value = share_free;
    map_release(&queue->shares);
    *queue = (struct queue){0};
}

void queue_enrol(struct queue *queue, struct task *task)
{
    struct share_key key = share_key(task->rank.build);
    struct share *share = map_get(&queue->shares, key.text);
    if (!share) {
        share = NEW(struct share);
        share->build = task->rank.build;
        share->turn = ++queue->turns;
        for (size_t lane = 0; lane < LANES; lane++)
            share->strands[lane].share = share;
        map_put(&queue->shares, key.text, share);
    }
    share->members++;
    task->share = share;
}

void queue_dismiss(struct queue *queue, struct task *task)
{
    task->share->members--;
    free_if_unused(queue, MOVE(task->share));
}

void queue_push(struct queue *queue, struct task *task)
{
    size_t lane = lane_of(task);
    struct strand *strand = &task->share->strands[lane];
    if (!strand->tasks.count)
        heap_add(&queue->lanes[lane], &strand->item, strand_before);
    heap_add(&strand->tasks, &task->item, task_before);
    task->share->waiting++;
    queue->waiting++;
}

void queue_pull(struct queue *queue, struct task *task)
{
    size_t lane = lane_of(task);
    struct strand *strand = &task->share->strands[lane];
    heap_remove(&strand->tasks, &task->item, task_before);
    if (!strand->tasks.count)
        heap_remove(&queue->lanes[lane], &strand->item, strand_before);
    task->share->waiting--;
    queue->waiting--;
}

static void reorder(struct queue *queue, struct share *share)
{
    for (size_t lane = 0; share->waiting && lane < LANES; lane++)
        if (share->strands[lane].tasks.count)
            heap_update(&queue->lanes[lane], &share->strands[lane].item, strand_before);
}

void queue_charge(struct queue *queue, struct share *share, unsigned slots, bool start)
{
    share->slots += slots;
    if (start)
        share->turn = ++queue->turns;
    reorder(queue, share);
}

void queue_refund(struct queue *queue, struct share *share, unsigned slots)
{
    share->slots -= slots;
    reorder(queue, share);
    free_if_unused(queue, share);
}

struct task *queue_head(const struct queue *queue, size_t lane)
{
    if (!queue->lanes[lane].count)
        return NULL;
    const struct strand *strand = CONTAINER_OF(queue->lanes[lane].items[0], struct strand, item);
    return CONTAINER_OF(strand->tasks.items[0], struct task, item);
}
