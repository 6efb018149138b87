/* A driver and a worker whose every move a test makes itself, over the real protocol. */
#pragma once

#include "lib/base/machine.h"
#include "lib/client/plan_wire.h"
#include "lib/rpc/wire.h"
#include "tests/unit/client_fixture.h"

#define GIB (1ULL << 30)

/* A plan that was sent. */
struct sent {
    struct plan plan;
    struct stream *stream;
};

static inline void sent_release(struct sent *sent)
{
    stream_auto_free(&sent->stream);
    plan_release(&sent->plan);
    *sent = (struct sent){0};
}

/* Steps of one name are identical. With `chained`, it takes the output of the step before it. */
static inline struct step *add_step(struct sent *sent, const char *name, uint64_t cost_ms,
                                    bool chained)
{
    struct step *step = plan_add(&sent->plan, name, NULL);
    strvec_push(&step->argv, name);
    strvec_push(&step->outputs, "out");
    step->input_root = digest_of("", 0);
    step->toolchain = digest_of("tools", 5);
    step->cost_ms = cost_ms;
    step->memory_bytes = GIB;
    if (chained)
        *ARRAY_PUSH(step->links, step->link_count) =
            (struct step_link){sent->plan.count - 2, xstrdup("out"), xstrdup("in")};
    return step;
}

/*
 * An empty plan, which is taken in after earlier plans, and a round trip that waits for the disk,
 * by which time other calls have been too.
 */
static inline void catch_up(struct fixture *f, struct build *build)
{
    AUTO(plan_wire) empty;
    plan_wire_init(&empty, &(struct plan){0}, &build->lease);
    assert_ok(f, tell(f, f->receiver, "RunPlan", &empty.message.base));

    Farm__Event event = FARM__EVENT__INIT, *events = &event;
    event.type = "tick";
    event.data_json = "{}";
    Farm__ReportRequest request = FARM__REPORT_REQUEST__INIT;
    request.lease = &build->lease;
    request.events = &events;
    request.n_events = 1;
    assert_ok(f, tell(f, f->receiver, "Report", &request.base));
}

static inline void send_plan(struct fixture *f, struct build *build, struct sent *sent)
{
    static uint64_t last_id;
    sent->plan.id = ++last_id;
    AUTO(plan_wire) wire;
    plan_wire_init(&wire, &sent->plan, &build->lease);
    sent->stream = open_call(f->receiver, "RunPlan", &wire.message.base);
    catch_up(f, build);
}

static inline struct sent send_step(struct fixture *f, struct build *build, const char *name)
{
    struct sent sent = {0};
    add_step(&sent, name, 1, false);
    send_plan(f, build, &sent);
    return sent;
}

/* The last step's result, or NULL if the call failed. */
static inline const struct step_result *await_plan(struct fixture *f, struct sent *sent)
{
    AUTO_MESSAGE Farm__PlanResult *result = stream_receive(sent->stream, &f->err);
    if (!result || !plan_wire_read_result(result, &sent->plan, &f->err))
        return NULL;
    return &sent->plan.steps[sent->plan.count - 1].result;
}

struct actor {
    struct stream *stream;
    uint64_t id;
};

static inline void actor_release(struct actor *actor)
{
    stream_auto_free(&actor->stream);
    actor->stream = NULL;
}

static inline Farm__Order *take_order(struct fixture *f, const struct actor *actor,
                                      Farm__Order__OrderCase kind)
{
    Farm__Order *order = stream_receive(actor->stream, &f->err);
    assert_ok(f, order);
    assert_int_equal(order->order_case, kind);
    return order;
}

/* A worker with 16 GiB. */
static inline struct actor join_as(struct fixture *f, char *name, unsigned slots)
{
    Farm__WorkerHello hello = FARM__WORKER_HELLO__INIT;
    hello.name = name;
    hello.cpu = (char *)machine_cpu();
    hello.slots = slots;
    hello.memory_bytes = 16 * GIB;
    hello.drivers = 1;
    struct actor actor = {open_call(f->sender, "Join", &hello.base)};
    AUTO_MESSAGE Farm__Order *order = take_order(f, &actor, FARM__ORDER__ORDER_WELCOME);
    actor.id = order->welcome->worker;
    return actor;
}

static inline struct actor join(struct fixture *f, unsigned slots)
{
    return join_as(f, "actor", slots);
}

static inline void *fetch_message(struct fixture *f, const Reapi__Digest *name,
                                  const ProtobufCMessageDescriptor *type)
{
    struct digest digest;
    AUTO(strbuf) bytes = {0};
    assert_ok(f, wire_digest_read(name, &digest, &f->err) &&
                     client_read(f->sender, &digest, &bytes, NULL, &f->err));
    return protobuf_c_message_unpack(type, NULL, bytes.length, (uint8_t *)bytes.data);
}

struct duty {
    uint64_t worker, lease, memory_bytes;
    struct digest action;
    uint64_t wall_ms; /* what its answer will say */
};

/* The worker's next order must be to run the step of this name. */
static inline struct duty take_step(struct fixture *f, const struct actor *actor, const char *name)
{
    AUTO_MESSAGE Farm__Order *order = take_order(f, actor, FARM__ORDER__ORDER_RUN_STEP);
    AUTO_MESSAGE Reapi__Action *action =
        fetch_message(f, order->run_step->action, &reapi__action__descriptor);
    AUTO_MESSAGE Reapi__Command *command =
        fetch_message(f, action->command_digest, &reapi__command__descriptor);
    assert_string_equal(command->arguments[0], name);
    struct duty duty = {actor->id, order->run_step->lease, order->run_step->memory_bytes};
    assert_ok(f, wire_digest_read(order->run_step->action, &duty.action, &f->err));
    return duty;
}

/* Without an `output`, the step was killed. */
static inline bool answer(struct fixture *f, struct duty duty, int status,
                          const struct digest *output)
{
    Reapi__Digest digest = wire_digest(output ? output : &duty.action);
    Reapi__OutputFile file = REAPI__OUTPUT_FILE__INIT, *files = &file;
    file.path = "out";
    file.digest = &digest;
    Reapi__ActionResult result = REAPI__ACTION_RESULT__INIT;
    result.exit_code = status;
    result.output_files = &files;
    result.n_output_files = 1;
    Farm__StepCompletion completion = FARM__STEP_COMPLETION__INIT;
    completion.worker = duty.worker;
    completion.lease = duty.lease;
    completion.wall_ms = duty.wall_ms;
    completion.killed = !output;
    completion.result = output ? &result : NULL;
    return tell(f, f->sender, "CompleteStep", &completion.base);
}

static inline bool complete(struct fixture *f, struct duty duty, int status, const char *text)
{
    AUTO(blob_list) blobs = {0};
    struct digest output = blob_list_add_data(&blobs, text, strlen(text));
    assert_ok(f, client_upload(f->sender, &blobs, NULL, &f->err));
    return answer(f, duty, status, &output);
}

/* Takes that step, and makes its name its output. */
static inline void run_step(struct fixture *f, const struct actor *actor, const char *name)
{
    assert_ok(f, complete(f, take_step(f, actor, name), 0, name));
}

static inline void assert_made(struct fixture *f, struct sent *sent, const char *text, bool cached)
{
    const struct step_result *result = await_plan(f, sent);
    assert_ok(f, result);
    assert_true(result->ended);
    assert_int_equal(result->status, 0);
    assert_int_equal(result->cached, cached);
    assert_string_equal(result->files[0].digest.hex, digest_of(text, strlen(text)).hex);
}
