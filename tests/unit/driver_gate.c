/* The order in which a driver runs programs of its own. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <sched.h>

#include "lib/base/lock.h"
#include "lib/base/mem.h"
#include "lib/base/strbuf.h"
#include "lib/driver/desk/gate.h"

struct visitor {
    const char *name;
    enum load load;
    uint64_t turn;
    struct gate *gate;
    struct strbuf *order;
    struct cancel cancel;
    pthread_t thread;
};

static void *visit(void *context)
{
    struct visitor *visitor = context;
    struct error err;
    if (gate_enter(visitor->gate, visitor->load, visitor->turn, &visitor->cancel, &err)) {
        strbuf_add_str(visitor->order, visitor->name);
        gate_leave(visitor->gate, visitor->load);
    }
    return NULL;
}

static size_t waiting(struct gate *gate)
{
    LOCK(&gate->mutex);
    return gate->waiters.count;
}

/* They line up as listed, before a gate whose one core is taken. Then it is given back. */
static void assert_order(struct visitor *visitors, size_t count, struct visitor *cancelled,
                         const char *expected)
{
    AUTO(gate) gate;
    gate_init(&gate);
    gate.cores = 1;
    AUTO(strbuf) order = {0};
    struct cancel never = {0};
    struct error err;
    assert_true(gate_enter(&gate, LOAD_LINK, 0, &never, &err));
    for (size_t i = 0; i < count; i++) {
        visitors[i].gate = &gate;
        visitors[i].order = &order;
        assert_int_equal(pthread_create(&visitors[i].thread, NULL, visit, &visitors[i]), 0);
        while (waiting(&gate) <= i)
            sched_yield();
    }
    if (cancelled)
        cancel_fire(&cancelled->cancel);
    gate_leave(&gate, LOAD_LINK);
    for (size_t i = 0; i < count; i++)
        pthread_join(visitors[i].thread, NULL);
    assert_string_equal(strbuf_str(&order), expected);
}

static void the_oldest_call_goes_first_within_a_load(void **state)
{
    (void)state;
    struct visitor visitors[] = {
        {"e", LOAD_COMPILE, 0},   {"c", LOAD_NVCC_PASS, 4}, {"d", LOAD_PREPROCESS, 1},
        {"b", LOAD_NVCC_PASS, 3}, {"a", LOAD_NVCC_PASS, 2},
    };
    assert_order(visitors, COUNT_OF(visitors), NULL, "abcde");
}

static void a_cancelled_call_holds_up_no_other(void **state)
{
    (void)state;
    struct visitor visitors[] = {{"b", LOAD_LINK, 2}, {"a", LOAD_LINK, 1}, {"c", LOAD_LINK, 3}};
    assert_order(visitors, COUNT_OF(visitors), &visitors[1], "bc");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_oldest_call_goes_first_within_a_load),
        cmocka_unit_test(a_cancelled_call_holds_up_no_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
