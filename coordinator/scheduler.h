/*
 * Decides which task runs where. A pure state machine: no clock, no I/O. The caller owns the nodes
 * and tasks, reports what happens to them, and asks for decisions. {0} is an empty scheduler.
 *
 * Tasks go in order of rank. One that has to wait for memory keeps one node to itself, so that
 * smaller tasks cannot starve it. A task larger than every node runs alone on the largest.
 * An event costs the logarithm of the queue's length; a decision also looks at every node.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "coordinator/list.h"

enum cpu_type {
    CPU_X86_64,
    CPU_AARCH64,
    CPU_TYPES,
};

struct rank {
    bool speculative;  /* these come last */
    uint64_t chain_ms; /* then the longest remaining chain */
    uint64_t arrival;  /* then the earliest */
};

bool rank_before(const struct rank *a, const struct rank *b);

/* A worker's room. The caller fills the first group of members. */
struct node {
    enum cpu_type cpu;
    bool sandboxed;
    unsigned slots;
    uint64_t memory;

    unsigned free_slots;
    uint64_t free_memory;
    bool kept; /* for a waiting task, during one decision */
    struct list tasks;
    struct link link;
};

enum task_state {
    TASK_OUTSIDE,
    TASK_QUEUED,
    TASK_PLACED,
};

/* The caller fills the first group of members, and changes them only while it is outside. */
struct task {
    enum cpu_type cpu;
    bool rooted;
    uint64_t memory;
    struct rank rank;
    /*
     * It stands for a task that will be ready in a moment. It takes room in its turn like any
     * other, which keeps that room from lower ranks, but no decision names it.
     */
    bool expected;

    enum task_state state;
    struct node *node; /* if placed */
    unsigned slots_taken;
    uint64_t memory_taken;
    size_t position;
    struct link link;
};

/* The tasks that can go to the same nodes, as a heap. */
struct queue {
    struct task **tasks;
    size_t count, capacity;
};

enum {
    SCHEDULER_QUEUES = 2 * CPU_TYPES
};

struct scheduler {
    struct queue queues[SCHEDULER_QUEUES];
    struct list nodes;
    bool settled; /* nothing has happened since the last decision was "none" */
};

void scheduler_release(struct scheduler *scheduler);

void scheduler_add_node(struct scheduler *scheduler, struct node *node);

/* The tasks that are placed on it are queued again. */
void scheduler_remove_node(struct scheduler *scheduler, struct node *node);

void scheduler_add(struct scheduler *scheduler, struct task *task);

/* Frees its room, if it has any. Fine on a task that is outside. */
void scheduler_remove(struct scheduler *scheduler, struct task *task);

/* Fine in any state. */
void scheduler_set_rank(struct scheduler *scheduler, struct task *task, struct rank rank);

/* Places the next task that should start, and returns it; NULL if none should. */
struct task *scheduler_next(struct scheduler *scheduler);

/* Whether some node could take the task, once it has room. */
bool scheduler_serves(const struct scheduler *scheduler, const struct task *task);

/* Whether any queued task is not served. */
bool scheduler_has_stranded(const struct scheduler *scheduler);
