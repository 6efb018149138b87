#include "coordinator/scheduler.h"

#include <assert.h>

/* How many waiting tasks one decision looks past. */
enum {
    LOOKAHEAD = 64
};

bool rank_before(const struct rank *a, const struct rank *b)
{
    if (a->speculative != b->speculative)
        return b->speculative;
    if (a->chain_ms != b->chain_ms)
        return a->chain_ms > b->chain_ms;
    return a->arrival < b->arrival;
}

static void queue_set(struct queue *queue, size_t position, struct task *task)
{
    queue->tasks[position] = task;
    task->position = position;
}

static bool task_before(const struct task *a, const struct task *b)
{
    return rank_before(&a->rank, &b->rank);
}

/* Puts the task into the hole at `at`, moving the hole up or down as the heap needs. */
static void queue_fill(struct queue *queue, size_t at, struct task *task)
{
    while (at > 0 && task_before(task, queue->tasks[(at - 1) / 2])) {
        queue_set(queue, at, queue->tasks[(at - 1) / 2]);
        at = (at - 1) / 2;
    }
    for (size_t child; (child = 2 * at + 1) < queue->count; at = child) {
        if (child + 1 < queue->count && task_before(queue->tasks[child + 1], queue->tasks[child]))
            child++;
        if (!task_before(queue->tasks[child], task))
            break;
        queue_set(queue, at, queue->tasks[child]);
    }
    queue_set(queue, at, task);
}

static struct queue *queue_of(struct scheduler *scheduler, const struct task *task)
{
    return &scheduler->queues[2 * task->cpu + task->rooted];
}

static void enqueue(struct scheduler *scheduler, struct task *task)
{
    struct queue *queue = queue_of(scheduler, task);
    if (queue->count == queue->capacity) {
        queue->capacity = 2 * queue->capacity + 16;
        queue->tasks = xreallocarray(queue->tasks, queue->capacity, sizeof(struct task *));
    }
    queue_fill(queue, queue->count++, task);
    task->state = TASK_QUEUED;
}

static void dequeue(struct scheduler *scheduler, struct task *task)
{
    struct queue *queue = queue_of(scheduler, task);
    struct task *last = queue->tasks[--queue->count];
    if (last != task)
        queue_fill(queue, task->position, last);
    task->state = TASK_OUTSIDE;
}

void scheduler_release(struct scheduler *scheduler)
{
    for (size_t i = 0; i < SCHEDULER_QUEUES; i++)
        free(scheduler->queues[i].tasks);
    *scheduler = (struct scheduler){0};
}

void scheduler_add_node(struct scheduler *scheduler, struct node *node)
{
    node->free_slots = node->slots;
    node->free_memory = node->memory;
    list_append(&scheduler->nodes, &node->link);
    scheduler->settled = false;
}

void scheduler_remove_node(struct scheduler *scheduler, struct node *node)
{
    LIST_EACH (task, &node->tasks, struct task, link) {
        scheduler_remove(scheduler, task);
        scheduler_add(scheduler, task);
    }
    list_remove(&scheduler->nodes, &node->link);
    scheduler->settled = false;
}

void scheduler_add(struct scheduler *scheduler, struct task *task)
{
    assert(task->state == TASK_OUTSIDE);
    enqueue(scheduler, task);
    scheduler->settled = false;
}

void scheduler_remove(struct scheduler *scheduler, struct task *task)
{
    if (task->state == TASK_QUEUED)
        dequeue(scheduler, task);
    if (task->state == TASK_PLACED) {
        task->node->free_slots += task->slots_taken;
        task->node->free_memory += task->memory_taken;
        list_remove(&task->node->tasks, &task->link);
        task->node = NULL;
        task->state = TASK_OUTSIDE;
    }
    scheduler->settled = false;
}

void scheduler_set_rank(struct scheduler *scheduler, struct task *task, struct rank rank)
{
    task->rank = rank;
    if (task->state == TASK_QUEUED) {
        queue_fill(queue_of(scheduler, task), task->position, task);
        scheduler->settled = false;
    }
}

static bool node_serves(const struct node *node, const struct task *task)
{
    return node->slots > 0 && node->cpu == task->cpu && (node->sandboxed || !task->rooted);
}

bool scheduler_serves(const struct scheduler *scheduler, const struct task *task)
{
    LIST_EACH (node, &scheduler->nodes, struct node, link)
        if (node_serves(node, task))
            return true;
    return false;
}

bool scheduler_has_stranded(const struct scheduler *scheduler)
{
    for (size_t i = 0; i < SCHEDULER_QUEUES; i++) {
        const struct queue *queue = &scheduler->queues[i];
        if (queue->count && !scheduler_serves(scheduler, queue->tasks[0]))
            return true;
    }
    return false;
}

static bool has_open_slot(const struct scheduler *scheduler, const struct task *task)
{
    LIST_EACH (node, &scheduler->nodes, struct node, link)
        if (node_serves(node, task) && node->free_slots && !node->kept)
            return true;
    return false;
}

/* The best task among the queues for which a slot is open. */
static struct task *best_candidate(const struct scheduler *scheduler)
{
    struct task *best = NULL;
    for (size_t i = 0; i < SCHEDULER_QUEUES; i++) {
        struct task *head = scheduler->queues[i].count ? scheduler->queues[i].tasks[0] : NULL;
        if (head && (!best || task_before(head, best)) && has_open_slot(scheduler, head))
            best = head;
    }
    return best;
}

/* What the task asks for, or the most that it can get. */
static uint64_t memory_needed(const struct scheduler *scheduler, const struct task *task)
{
    uint64_t largest = 0;
    LIST_EACH (node, &scheduler->nodes, struct node, link)
        if (node_serves(node, task) && node->memory > largest)
            largest = node->memory;
    return task->memory < largest ? task->memory : largest;
}

static unsigned slots_needed(const struct node *node, const struct task *task)
{
    return task->memory > node->memory ? node->slots : 1;
}

/* Places the task on the emptiest node that has room; else keeps the one nearest to having it. */
static bool place_or_keep(struct scheduler *scheduler, struct task *task)
{
    uint64_t memory = memory_needed(scheduler, task);
    struct node *best = NULL, *nearest = NULL;
    LIST_EACH (node, &scheduler->nodes, struct node, link) {
        if (!node_serves(node, task) || node->kept || node->memory < memory)
            continue;
        bool fits = node->free_slots >= slots_needed(node, task) && node->free_memory >= memory;
        if (fits && (!best || node->free_slots > best->free_slots))
            best = node;
        if (!nearest || node->free_memory > nearest->free_memory)
            nearest = node;
    }
    if (!best) {
        if (nearest)
            nearest->kept = true;
        return false;
    }
    task->state = TASK_PLACED;
    task->node = best;
    task->slots_taken = slots_needed(best, task);
    task->memory_taken = memory;
    best->free_slots -= task->slots_taken;
    best->free_memory -= memory;
    list_append(&best->tasks, &task->link);
    return true;
}

struct task *scheduler_next(struct scheduler *scheduler)
{
    if (scheduler->settled)
        return NULL;

    struct task *passed[LOOKAHEAD], *chosen = NULL;
    size_t count = 0;
    for (struct task *task; !chosen && count < LOOKAHEAD && (task = best_candidate(scheduler));) {
        dequeue(scheduler, task);
        if (!place_or_keep(scheduler, task))
            passed[count++] = task;
        else if (!task->expected)
            chosen = task;
    }
    while (count)
        enqueue(scheduler, passed[--count]);
    LIST_EACH (node, &scheduler->nodes, struct node, link)
        node->kept = false;
    scheduler->settled = !chosen;
    return chosen;
}
