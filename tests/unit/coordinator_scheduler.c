#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>

#include "coordinator/scheduler.h"

struct world {
    struct scheduler scheduler;
    struct node nodes[5];
    struct task tasks[60];
    size_t node_count, task_count;
};

static void world_release(struct world *w)
{
    scheduler_release(&w->scheduler);
}

static struct node *add_node(struct world *w, struct node node)
{
    w->nodes[w->node_count] = node;
    scheduler_add_node(&w->scheduler, &w->nodes[w->node_count]);
    return &w->nodes[w->node_count++];
}

static struct task *add(struct world *w, struct task task)
{
    task.rank.arrival = w->task_count;
    w->tasks[w->task_count] = task;
    scheduler_add(&w->scheduler, &w->tasks[w->task_count]);
    return &w->tasks[w->task_count++];
}

#define NODE(w, ...) add_node(w, (struct node){__VA_ARGS__})
#define TASK(w, ...) add(w, (struct task){__VA_ARGS__})
#define assert_next(w, task) assert_ptr_equal(scheduler_next(&(w)->scheduler), task)

static void tasks_go_in_order_of_rank(void **state)
{
    (void)state;
    AUTO(world) w = {0};
    struct task *order[5];
    order[4] = TASK(&w, .rank = {true, 900});
    order[2] = TASK(&w, .rank.chain_ms = 10);
    order[3] = TASK(&w, .rank.chain_ms = 10, .rooted = true);
    order[1] = TASK(&w, .rank.chain_ms = 20, .rooted = true);
    order[0] = TASK(&w, .rank = {true, 30});
    assert_next(&w, NULL);
    scheduler_set_rank(&w.scheduler, order[0], (struct rank){false, 30});
    NODE(&w, .sandboxed = true, .slots = 1);
    for (size_t i = 0; i < COUNT_OF(order); i++) {
        assert_next(&w, order[i]);
        assert_next(&w, NULL);
        scheduler_remove(&w.scheduler, order[i]);
    }
}

static void small_tasks_do_not_starve_a_large_one(void **state)
{
    (void)state;
    AUTO(world) w = {0};
    NODE(&w, .slots = 4, .memory = 10);
    struct task *running = TASK(&w, .memory = 5);
    assert_next(&w, running);
    struct task *large = TASK(&w, .memory = 8), *small = TASK(&w, .memory = 1);
    assert_next(&w, NULL);
    NODE(&w, .slots = 1, .memory = 2);
    assert_next(&w, small);
    scheduler_remove(&w.scheduler, running);
    assert_next(&w, large);
}

static void an_oversized_task_runs_alone_on_the_largest_node(void **state)
{
    (void)state;
    AUTO(world) w = {0};
    struct node *largest = NODE(&w, .slots = 4, .memory = 10);
    struct task *running = TASK(&w, .memory = 0);
    assert_next(&w, running);
    NODE(&w, .slots = 1, .memory = 5);
    struct task *huge = TASK(&w, .memory = UINT64_MAX);
    assert_next(&w, NULL);
    scheduler_remove(&w.scheduler, running);
    assert_next(&w, huge);
    assert_ptr_equal(huge->node, largest);
    struct task *beside = TASK(&w, .memory = 0);
    TASK(&w, .memory = 0);
    assert_next(&w, beside);
    assert_next(&w, NULL);
}

static void an_expected_task_keeps_its_slot_from_lower_ranks_only(void **state)
{
    (void)state;
    AUTO(world) w = {0};
    NODE(&w, .slots = 2);
    struct task *low = TASK(&w, .rank.chain_ms = 1), *high = TASK(&w, .rank.chain_ms = 9);
    struct task *expected = TASK(&w, .rank.chain_ms = 5, .expected = true);
    assert_next(&w, high);
    assert_next(&w, NULL);
    scheduler_remove(&w.scheduler, expected);
    assert_next(&w, low);
}

static void a_task_that_nobody_serves_holds_up_no_other(void **state)
{
    (void)state;
    AUTO(world) w = {0};
    NODE(&w, .slots = 4);
    NODE(&w, .cpu = CPU_AARCH64, .sandboxed = true, .slots = 0);
    struct task *rooted = TASK(&w, .rooted = true), *arm = TASK(&w, .cpu = CPU_AARCH64);
    struct task *plain = TASK(&w, .memory = 0);
    assert_next(&w, plain);
    assert_next(&w, NULL);
    assert_true(scheduler_has_stranded(&w.scheduler));
    NODE(&w, .sandboxed = true, .slots = 1);
    NODE(&w, .cpu = CPU_AARCH64, .slots = 1);
    assert_false(scheduler_has_stranded(&w.scheduler));
    assert_next(&w, rooted);
    assert_next(&w, arm);
}

/* The simulation. Its checks look only at the tasks, never at the scheduler's own counters. */

static unsigned pick(unsigned *seed, size_t count)
{
    return (unsigned)((size_t)rand_r(seed) % count);
}

static bool present(const struct world *w, const struct node *node)
{
    LIST_EACH (other, &w->scheduler.nodes, struct node, link)
        if (other == node)
            return true;
    return false;
}

static bool suits(const struct world *w, const struct node *node, const struct task *task)
{
    return present(w, node) && node->cpu == task->cpu && node->sandboxed >= task->rooted;
}

struct load {
    unsigned tasks;
    uint64_t memory;
    bool oversized;
};

static struct load load_of(const struct world *w, const struct node *node, const struct task *but)
{
    struct load load = {0};
    for (const struct task *task = w->tasks; task < w->tasks + COUNT_OF(w->tasks); task++) {
        if (task->state != TASK_PLACED || task->node != node || task == but)
            continue;
        assert_true(suits(w, node, task));
        load.tasks++;
        load.memory += task->memory;
        load.oversized |= task->memory > node->memory;
    }
    return load;
}

static bool fits(const struct node *node, struct load load, const struct task *task)
{
    return load.tasks < node->slots && load.memory + task->memory <= node->memory;
}

/* No task that ranks higher was left waiting for the room that this one took. */
static void check_choice(const struct world *w, const struct task *chosen)
{
    assert_false(chosen->expected);
    struct load before = load_of(w, chosen->node, chosen);
    for (const struct task *task = w->tasks; task < w->tasks + COUNT_OF(w->tasks); task++) {
        bool higher = task->rank.speculative != chosen->rank.speculative
                          ? chosen->rank.speculative
                          : task->rank.chain_ms > chosen->rank.chain_ms;
        if (task->state == TASK_QUEUED && higher && suits(w, chosen->node, task))
            assert_false(fits(chosen->node, before, task));
    }
    for (const struct node *node = w->nodes; node < w->nodes + COUNT_OF(w->nodes); node++)
        if (chosen->memory > chosen->node->memory && suits(w, node, chosen))
            assert_true(node->memory <= chosen->node->memory);
}

/* No node is overfull, and the best waiting task fits on none. */
static void check_settled(const struct world *w)
{
    const struct task *best = NULL;
    for (const struct task *task = w->tasks; task < w->tasks + COUNT_OF(w->tasks); task++)
        if (task->state == TASK_QUEUED && (!best || rank_before(&task->rank, &best->rank)))
            best = task;
    for (const struct node *node = w->nodes; node < w->nodes + COUNT_OF(w->nodes); node++) {
        struct load load = load_of(w, node, NULL);
        assert_true(load.tasks <= (load.oversized ? 1 : node->slots));
        assert_true(load.oversized || load.memory <= node->memory);
        assert_false(best && suits(w, node, best) && fits(node, load, best));
    }
}

static void dispatch(struct world *w)
{
    for (const struct task *task; (task = scheduler_next(&w->scheduler));)
        check_choice(w, task);
    check_settled(w);
}

static void toggle_node(struct world *w, unsigned *seed)
{
    struct node *node = &w->nodes[pick(seed, COUNT_OF(w->nodes))];
    if (present(w, node)) {
        scheduler_remove_node(&w->scheduler, node);
        return;
    }
    node->cpu = pick(seed, 4) ? CPU_X86_64 : CPU_AARCH64;
    node->sandboxed = pick(seed, 3);
    node->slots = 1 + pick(seed, 8);
    node->memory = 4 + pick(seed, 28);
    scheduler_add_node(&w->scheduler, node);
}

/* A task arrives, becomes ready, is claimed, or ends. */
static void change_task(struct world *w, unsigned *seed)
{
    struct task *task = &w->tasks[pick(seed, COUNT_OF(w->tasks))];
    if (task->state == TASK_OUTSIDE) {
        task->cpu = pick(seed, 6) ? CPU_X86_64 : CPU_AARCH64;
        task->rooted = pick(seed, 2);
        task->memory = pick(seed, pick(seed, 10) ? 6 : 50);
        task->expected = pick(seed, 2);
        task->rank = (struct rank){pick(seed, 2), pick(seed, 20), w->task_count++};
        scheduler_add(&w->scheduler, task);
    } else if (task->expected) {
        scheduler_remove(&w->scheduler, task);
        task->expected = false;
        scheduler_add(&w->scheduler, task);
    } else if (task->rank.speculative && pick(seed, 2)) {
        struct rank claimed = task->rank;
        claimed.speculative = false;
        scheduler_set_rank(&w->scheduler, task, claimed);
    } else {
        scheduler_remove(&w->scheduler, task);
    }
}

/* Once nothing more arrives, every task that some node suits gets its turn. */
static void drain(struct world *w)
{
    for (bool ended = true; ended;) {
        dispatch(w);
        ended = false;
        for (struct task *task = w->tasks; task < w->tasks + COUNT_OF(w->tasks); task++) {
            if (task->state == TASK_PLACED) {
                scheduler_remove(&w->scheduler, task);
                ended = true;
            }
        }
    }
    for (const struct task *task = w->tasks; task < w->tasks + COUNT_OF(w->tasks); task++)
        for (const struct node *node = w->nodes; node < w->nodes + COUNT_OF(w->nodes); node++)
            assert_false(task->state == TASK_QUEUED && suits(w, node, task));
}

static void invariants_hold_in_random_farms(void **state)
{
    (void)state;
    for (unsigned first = 1; first <= 200; first++) {
        AUTO(world) w = {0};
        unsigned seed = first;
        for (int event = 0; event < 1000; event++) {
            (pick(&seed, 25) ? change_task : toggle_node)(&w, &seed);
            if (pick(&seed, 2))
                dispatch(&w);
        }
        drain(&w);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tasks_go_in_order_of_rank),
        cmocka_unit_test(small_tasks_do_not_starve_a_large_one),
        cmocka_unit_test(an_oversized_task_runs_alone_on_the_largest_node),
        cmocka_unit_test(an_expected_task_keeps_its_slot_from_lower_ranks_only),
        cmocka_unit_test(a_task_that_nobody_serves_holds_up_no_other),
        cmocka_unit_test(invariants_hold_in_random_farms),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
