/* How the real coordinator shares, ranks, leases and retries steps. */
#include "tests/unit/client_actors.h"

static void identical_steps_in_flight_run_once(void **state)
{
    struct fixture *f = *state;
    struct build one = open_build(f), two = open_build(f);
    AUTO(actor) worker = join(f, 4);
    AUTO(sent) first = send_step(f, &one, "same");
    struct duty duty = take_step(f, &worker, "same");
    AUTO(sent) second = send_step(f, &two, "same");
    AUTO(sent) other = send_step(f, &two, "other");
    run_step(f, &worker, "other");
    assert_ok(f, complete(f, duty, 0, "made"));
    assert_made(f, &first, "made", false);
    assert_made(f, &second, "made", true);
    finish_build(f, &one);
    finish_build(f, &two);
}

static void a_step_is_revoked_when_nobody_wants_it(void **state)
{
    struct fixture *f = *state;
    struct build build = open_build(f);
    AUTO(actor) worker = join(f, 1);
    AUTO(sent) chain = {0};
    add_step(&chain, "finished", 1, false);
    add_step(&chain, "stopped", 1, true);
    send_plan(f, &build, &chain);
    run_step(f, &worker, "finished");
    struct duty duty = take_step(f, &worker, "stopped");
    stream_free(MOVE(chain.stream));
    AUTO_MESSAGE Farm__Order *order = take_order(f, &worker, FARM__ORDER__ORDER_REVOKE);
    assert_int_equal(order->revoke->lease, duty.lease);
    assert_ok(f, answer(f, duty, 0, NULL));

    send_plan(f, &build, &chain);
    run_step(f, &worker, "stopped");
    assert_made(f, &chain, "stopped", false);
    assert_true(chain.plan.steps[0].result.cached);
    finish_build(f, &build);
}

/* "short" is ready all along, and would get the slot while a successor's inputs are grafted. */
static void the_longest_chain_keeps_its_slot(void **state)
{
    struct fixture *f = *state;
    static const char *const CHAIN[] = {"a", "b", "c", "d"};
    struct build build = open_build(f);
    AUTO(sent) single = {0};
    AUTO(sent) chain = {0};
    add_step(&single, "short", 50, false);
    for (size_t i = 0; i < COUNT_OF(CHAIN); i++)
        add_step(&chain, CHAIN[i], i == 3 ? 60 : 1, i > 0);
    send_plan(f, &build, &single);
    send_plan(f, &build, &chain);

    AUTO(actor) worker = join(f, 1);
    for (size_t i = 0; i < COUNT_OF(CHAIN); i++)
        run_step(f, &worker, CHAIN[i]);
    run_step(f, &worker, "short");
    assert_made(f, &chain, "d", false);
    finish_build(f, &build);
}

static void guesses_wait_until_they_are_claimed(void **state)
{
    struct fixture *f = *state;
    struct build build = open_build(f);
    AUTO(sent) guess = {.plan.speculative = true};
    AUTO(sent) claimed = {.plan.speculative = true};
    add_step(&guess, "guess", 900, false);
    add_step(&claimed, "claimed", 500, false);
    send_plan(f, &build, &guess);
    send_plan(f, &build, &claimed);
    AUTO(sent) real = send_step(f, &build, "real");
    build.farm->claim_plan(build.farm, claimed.plan.id);

    AUTO(actor) worker = join(f, 1);
    run_step(f, &worker, "claimed");
    run_step(f, &worker, "real");
    run_step(f, &worker, "guess");
    finish_build(f, &build);
}

static void only_the_lease_holder_commits(void **state)
{
    struct fixture *f = *state;
    struct build build = open_build(f);
    AUTO(actor) gone = join(f, 1);
    AUTO(sent) sent = send_step(f, &build, "step");
    struct duty old = take_step(f, &gone, "step");
    actor_release(&gone);
    AUTO(actor) heir = join(f, 1);
    struct duty duty = take_step(f, &heir, "step");

    assert_false(complete(f, old, 0, "late"));
    assert_non_null(strstr(f->err.message, "lease"));
    assert_false(complete(f, (struct duty){old.worker, duty.lease}, 0, "another's"));
    assert_ok(f, complete(f, duty, 0, "right"));
    assert_false(complete(f, duty, 0, "twice"));
    assert_made(f, &sent, "right", false);
    AUTO(sent) again = send_step(f, &build, "step");
    assert_made(f, &again, "right", true);
    finish_build(f, &build);

    AUTO(plan_wire) wire;
    plan_wire_init(&wire, &sent.plan, &build.lease);
    assert_false(tell(f, f->receiver, "RunPlan", &wire.message.base));
    assert_non_null(strstr(f->err.message, "lease"));
}

static void a_killed_step_gets_more_memory_until_there_is_none(void **state)
{
    struct fixture *f = *state;
    struct build build = open_build(f);
    AUTO(actor) worker = join(f, 2);
    AUTO(sent) sent = {0};
    add_step(&sent, "hungry", 1, false)->memory_bytes = 3 * GIB;
    send_plan(f, &build, &sent);
    static const uint64_t ROOM[] = {3, 6, 12, 16};
    for (size_t i = 0; i < COUNT_OF(ROOM); i++) {
        struct duty duty = take_step(f, &worker, "hungry");
        assert_int_equal(duty.memory_bytes, ROOM[i] * GIB);
        assert_ok(f, answer(f, duty, 0, NULL));
    }
    assert_null(await_plan(f, &sent));
    assert_non_null(strstr(f->err.cause, "memory"));

    AUTO(sent) again = send_step(f, &build, "hungry");
    assert_ok(f, answer(f, take_step(f, &worker, "hungry"), 0, NULL));
    run_step(f, &worker, "hungry");
    assert_made(f, &again, "hungry", false);
    finish_build(f, &build);
}

static void a_failure_stops_later_steps_and_is_not_cached(void **state)
{
    struct fixture *f = *state;
    struct build build = open_build(f);
    AUTO(actor) worker = join(f, 1);
    for (int round = 0; round < 2; round++) {
        AUTO(sent) sent = {0};
        add_step(&sent, "earlier", 1, false);
        add_step(&sent, "broken", 9, false);
        add_step(&sent, "later", 1, false);
        send_plan(f, &build, &sent);
        assert_ok(f, complete(f, take_step(f, &worker, "broken"), 2, "partial"));
        if (round == 0)
            run_step(f, &worker, "earlier");
        assert_ok(f, await_plan(f, &sent));
        assert_true(sent.plan.steps[0].result.ended);
        assert_int_equal(sent.plan.steps[1].result.status, 2);
        assert_false(sent.plan.steps[1].result.cached || sent.plan.steps[2].result.ended);
    }
    finish_build(f, &build);
}

static void a_result_without_its_blobs_is_refused(void **state)
{
    struct fixture *f = *state;
    struct build build = open_build(f);
    AUTO(actor) worker = join(f, 1);
    AUTO(sent) sent = send_step(f, &build, "step");
    struct digest unsent = digest_of("unsent", 6);
    assert_false(answer(f, take_step(f, &worker, "step"), 0, &unsent));
    assert_int_equal(f->err.kind, ERROR_INVALID);
    run_step(f, &worker, "step");
    assert_made(f, &sent, "step", false);
    finish_build(f, &build);
}

static void a_step_key_holds_format_cpu_and_toolchain(void **state)
{
    struct fixture *f = *state;
    struct build build = open_build(f);
    AUTO(actor) worker = join(f, 1);
    for (int i = 0; i < 2; i++) {
        AUTO(sent) sent = {0};
        struct digest toolchain = digest_of(&i, sizeof(i));
        add_step(&sent, "step", 1, false)->toolchain = toolchain;
        send_plan(f, &build, &sent);
        struct duty duty = take_step(f, &worker, "step");
        assert_ok(f, complete(f, duty, 0, "made"));
        assert_made(f, &sent, "made", false);

        Reapi__Digest key = wire_digest(&duty.action);
        AUTO_MESSAGE Reapi__Action *action = fetch_message(f, &key, &reapi__action__descriptor);
        AUTO_FREE char *salt = xstrndup((char *)action->salt.data, action->salt.len);
        assert_string_equal(salt, "wheelfarm-step-1");
        assert_string_equal(action->platform->properties[0]->name, "ISA");
        assert_string_equal(action->platform->properties[1]->value, digest_text(&toolchain).text);
    }
    finish_build(f, &build);
}

static void a_malformed_plan_is_refused(void **state)
{
    struct fixture *f = *state;
    struct build build = open_build(f);
    static const struct step_link LINKS[] = {
        {1, "out", "in"}, {0, "none", "in"}, {0, "out", "../in"}};
    for (size_t i = 0; i < COUNT_OF(LINKS); i++) {
        AUTO(sent) sent = {0};
        add_step(&sent, "a", 1, false);
        struct step *step = add_step(&sent, "b", 1, false);
        *ARRAY_PUSH(step->links, step->link_count) =
            (struct step_link){LINKS[i].step, xstrdup(LINKS[i].output), xstrdup(LINKS[i].path)};
        send_plan(f, &build, &sent);
        assert_null(await_plan(f, &sent));
        assert_int_equal(f->err.kind, ERROR_INVALID);
        assert_non_null(strstr(f->err.message, "step 1"));
    }
    finish_build(f, &build);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(identical_steps_in_flight_run_once),
        TEST(a_step_is_revoked_when_nobody_wants_it),
        TEST(the_longest_chain_keeps_its_slot),
        TEST(guesses_wait_until_they_are_claimed),
        TEST(only_the_lease_holder_commits),
        TEST(a_killed_step_gets_more_memory_until_there_is_none),
        TEST(a_failure_stops_later_steps_and_is_not_cached),
        TEST(a_result_without_its_blobs_is_refused),
        TEST(a_step_key_holds_format_cpu_and_toolchain),
        TEST(a_malformed_plan_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
