/* farmctl submit: prepare the source, send the builds, follow them, and fetch their wheels. */
#include <inttypes.h>

#include "farmctl/commands.h"
#include "farmctl/connection.h"
#include "farmctl/interrupt.h"
#include "farmctl/keeper.h"
#include "farmctl/progress.h"
#include "farmctl/report.h"
#include "farmctl/summary.h"
#include "farmctl/table.h"
#include "farmctl/terminal.h"
#include "farmctl/wheels.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/machine.h"
#include "lib/base/map.h"
#include "lib/base/str.h"
#include "lib/driver/toolkit.h"
#include "lib/recipe/combination.h"
#include "lib/rpc/wire.h"

struct submission {
    const struct options *options;
    struct cancel *interrupted;
    const char *out;
    int64_t start_ms;
    struct request request;
    json_t *refusals; /* for each of the request's builds, a report; null if it is sent */
    struct connection connection;
    Farm__BuildList *builds;
    struct keeper keeper;
    atomic_size_t following;
    struct cancel wake;  /* fires when the last follower ends, or on an interrupt */
    struct map received; /* the sha256 of each wheel in `out`, by name */
};

/* One build, followed on a thread of its own. */
struct follower {
    struct submission *submission;
    const Farm__Build *build;
    pthread_t thread;
    json_t *report;
    int64_t wall_ms;
};

static void submission_release(struct submission *submission)
{
    map_release(&submission->received);
    auto_message(&submission->builds);
    connection_release(&submission->connection);
    json_decref(submission->refusals);
    request_release(&submission->request);
}

static void refuse_hopeless(struct submission *submission)
{
    submission->refusals = json_array();
    for (size_t i = 0; i < submission->request.count; i++) {
        const struct spec *spec = &submission->request.builds[i].spec;
        struct error err;
        if (combination_check(spec, &err)) {
            json_array_append_new(submission->refusals, json_null());
            continue;
        }
        json_t *report = report_of_failure(&err);
        json_object_set_new(report, "name", json_text(spec->name));
        json_array_append_new(submission->refusals, report);
        AUTO_FREE char *choices = table_describe(spec);
        error_wrap(&err, "%s", choices);
        terminal_error(stderr, "", &err);
    }
}

static bool is_refused(const struct submission *submission, size_t index)
{
    return !json_is_null(json_array_get(submission->refusals, index));
}

static bool prepare(struct submission *submission, struct error *err)
{
    AUTO_FREE char *home = connection_client_path("sources");
    AUTO_FREE char *memo_path = connection_client_path("memo");
    submission->out = wheels_folder(submission->options->out, err);
    if (!submission->out || !dir_make(home, err))
        return false;
    AUTO_PTR(memo) memo = memo_open(memo_path, err);
    if (!memo)
        return false;

    struct request_options options = submission->options->request;
    options.what = submission->options->operands.items[0];
    options.out_dir = submission->out;
    options.home = home;
    options.memo = memo;
    options.cancel = submission->interrupted;
    if (!request_prepare(&options, &submission->request, err))
        return false;

    AUTO(strvec) env = {0};
    env_inherit(&env);
    for (size_t i = 0; i < submission->request.count; i++)
        submission->request.builds[i].spec.cuda_home = toolkit_home(&env);
    refuse_hopeless(submission);
    return true;
}

static bool send_builds(struct client *client, void *context, struct error *err)
{
    struct submission *submission = context;
    const struct request *request = &submission->request;
    AUTO_PTR(stream) hold = client_hold(client, submission->interrupted);
    if (!client_persist(client, err))
        return false;
    if (!client_upload(client, &request->blobs, submission->interrupted, err) ||
        !cancel_check(submission->interrupted, err))
        return error_wrap(err, "sending the source");

    Reapi__Digest source = wire_digest(&request->source);
    AUTO_FREE char *machine = machine_id();
    AUTO(strvec) specs = {0};
    AUTO_FREE Farm__BuildRequest *builds = xcalloc(request->count, sizeof(*builds));
    AUTO_FREE Farm__BuildRequest **pointers = xcalloc(request->count, sizeof(*pointers));
    for (size_t i = 0; i < request->count; i++) {
        const struct spec *spec = &request->builds[i].spec;
        if (is_refused(submission, i))
            continue;
        AUTO_JSON *json = spec_to_json(spec);
        json_object_set(json, "provenance", request->provenance);
        Farm__BuildRequest *build = pointers[specs.count] = &builds[specs.count];
        strvec_take(&specs, json_canonical(json));
        farm__build_request__init(build);
        build->name = spec->name;
        build->cpu = request->builds[i].cpu;
        build->source = &source;
        build->spec_json = specs.items[specs.count - 1];
        build->machine = spec->like ? machine : "";
    }
    Farm__SubmitRequest message = FARM__SUBMIT_REQUEST__INIT;
    message.builds = pointers;
    message.n_builds = specs.count;

    /* Not interruptible: without their ids, we could not cancel the builds. */
    submission->builds = client_call(client, "Submit", &message.base, NULL, err);
    if (submission->builds && submission->builds->n_builds != specs.count)
        return error_set(err, ERROR_SYSTEM, "the coordinator did not take every build");
    return submission->builds != NULL;
}

/* The build as it was submitted, marked with what went wrong on our side. */
static json_t *failed_report(const Farm__Build *build, const struct error *err)
{
    json_t *report = report_of_failure(err);
    json_object_set_new(report, "id", json_integer(build->id));
    json_object_set_new(report, "name", json_text(build->name));
    return report;
}

static void *follow(void *context)
{
    struct follower *follower = context;
    struct submission *submission = follower->submission;
    struct client *client = submission->connection.client;
    uint64_t id = follower->build->id;
    AUTO_FREE char *prefix = str_format("[%" PRIu64 "] ", id);
    AUTO(progress) progress = {.stream = stderr,
                               .prefix = submission->builds->n_builds > 1 ? prefix : "",
                               .verbose = submission->options->verbose,
                               .impatient = &submission->keeper.gave_up};

    struct error err = {0};
    if (progress_follow(&progress, client, id, &err))
        follower->report = report_fetch(client, id, &err);
    if (!follower->report)
        follower->report = failed_report(follower->build, &err);
    follower->wall_ms = clock_steady_ms() - submission->start_ms;
    if (--submission->following == 0)
        cancel_fire(&submission->wake);
    return NULL;
}

static void cancel_builds(const struct submission *submission)
{
    terminal_print(stderr, "", "cancelling; Ctrl-C again leaves at once");
    for (size_t i = 0; i < submission->builds->n_builds; i++) {
        Farm__BuildId id = FARM__BUILD_ID__INIT;
        id.id = submission->builds->builds[i]->id;
        struct error err;
        AUTO_MESSAGE Farm__Nothing *reply =
            client_call(submission->connection.client, "Cancel", &id.base, NULL, &err);
        if (!reply)
            terminal_error(stderr, "", &err);
    }
}

static void follow_all(struct submission *submission, struct follower *followers)
{
    size_t count = submission->builds->n_builds;
    submission->following = count;
    for (size_t i = 0; i < count; i++) {
        followers[i] = (struct follower){submission, submission->builds->builds[i]};
        terminal_print(stderr, "", "build %" PRIu64 " (%s): submitted", followers[i].build->id,
                       followers[i].build->name);
    }
    for (size_t i = 0; i < count; i++)
        if (pthread_create(&followers[i].thread, NULL, follow, &followers[i]) != 0)
            abort();

    keeper_start(&submission->keeper, &submission->connection);
    AUTO(cancel_hook) hook = {0};
    cancel_hook_chain(submission->interrupted, &hook, &submission->wake);
    while (cancel_sleep(&submission->wake, INT32_MAX))
        continue;
    cancel_fire(&submission->keeper.gave_up);
    if (submission->following > 0)
        cancel_builds(submission);
    for (size_t i = 0; i < count; i++)
        pthread_join(followers[i].thread, NULL);
    keeper_release(&submission->keeper);
}

/* Two builds of a matrix may give different wheels of one name. The later gets its own folder. */
static char *folder_for(struct submission *submission, const json_t *report)
{
    size_t index;
    json_t *wheel;
    json_array_foreach (json_object_get(report, "wheels"), index, wheel) {
        const char *name = json_get_string(wheel, "name") ?: "";
        const char *sha256 = json_get_string(wheel, "sha256");
        const char *earlier = map_get(&submission->received, name);
        if (earlier && !str_equal(earlier, sha256))
            return str_format("%s/build-%" PRId64, submission->out, json_get_int(report, "id"));
        map_put(&submission->received, name, xstrdup(sha256));
    }
    return xstrdup(submission->out);
}

static void wait_for_wheels(struct submission *submission, json_t *reports)
{
    size_t count = submission->builds->n_builds;
    AUTO_FREE struct follower *followers = xcalloc(count, sizeof(*followers));
    follow_all(submission, followers);
    for (size_t i = 0; i < count; i++) {
        json_t *report = followers[i].report;
        AUTO_FREE char *folder = folder_for(submission, report);
        struct error err = {0};
        if (!wheels_download(submission->connection.client, report, folder, submission->interrupted,
                             &err)) {
            error_hint(&err, "the wheel was built; `farmctl download %" PRIu64 "` tries again",
                       followers[i].build->id);
            report_set_failure(report, &err);
        }
        summary_print(stderr, report, followers[i].wall_ms);
        json_array_append_new(reports, report);
    }
}

static void detach(const struct submission *submission, json_t *reports)
{
    for (size_t i = 0; i < submission->builds->n_builds; i++) {
        const Farm__Build *build = submission->builds->builds[i];
        struct error err = {0};
        json_array_append_new(reports, report_of_build(build, &err) ?: failed_report(build, &err));
        if (!submission->options->json)
            printf("%" PRIu64 "\n", build->id);
    }
}

/* Gives each of the request's builds its place among the reports, and says what it asked for. */
static void complete(const struct submission *submission, json_t *reports)
{
    for (size_t i = 0; i < submission->request.count; i++) {
        const struct spec *spec = &submission->request.builds[i].spec;
        if (is_refused(submission, i))
            json_array_insert(reports, i, json_array_get(submission->refusals, i));
        if (submission->request.count > 1)
            json_object_set_new(json_array_get(reports, i), "asked",
                                json_pack("{ss?ss?ss?}", "python", spec->python, "torch",
                                          spec->torch, "cuda", spec->cuda));
    }
}

static json_t *submit(struct submission *submission)
{
    /* The source comes first: it may take longer than an idle coordinator stays. */
    struct error err = {0};
    if (!prepare(submission, &err) ||
        !connection_begin(&submission->connection, send_builds, submission, &err)) {
        cancel_check(submission->interrupted, &err);
        terminal_error(stderr, "", &err);
        return report_of_failure(&err);
    }
    connection_note_workers(&submission->connection);

    AUTO_JSON *reports = json_array();
    bool detached = submission->options->detach && !cancel_fired(submission->interrupted);
    if (detached)
        detach(submission, reports);
    else
        wait_for_wheels(submission, reports);
    complete(submission, reports);
    if (!detached && submission->request.count > 1)
        table_print(stderr, &submission->request, reports);
    return report_of_matrix(reports);
}

int command_submit(const struct options *options)
{
    AUTO(interrupt) interrupt = {0};
    interrupt_start(&interrupt);
    AUTO(submission) submission = {
        .options = options,
        .interrupted = &interrupt.cancel,
        .start_ms = clock_steady_ms(),
        .connection = {.needs_worker = true, options->sandbox, &interrupt.cancel},
        .received = {.free_value = free},
    };
    AUTO_JSON *report = submit(&submission);
    if (options->json)
        terminal_json(report);
    return cancel_fired(&interrupt.cancel) ? STATUS_CANCELLED : report_exit_status(report);
}
