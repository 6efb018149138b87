#include "lib/driver/desk/answer.h"

#include "lib/base/clock.h"
#include "lib/base/path.h"
#include "lib/base/str.h"
#include "lib/driver/desk/resolve.h"

/* Where build systems try the compiler out. Those calls are short, and never the same twice. */
static const char *const PROBE_MARKS[] = {
    "/CMakeFiles/CMakeScratch/",
    "/CMakeFiles/CMakeTmp/",
    "/CompilerIdC",
    "/meson-private/",
    "/conftest.",
    NULL,
};

/* These build systems show their parallelism without a scout. */
static const char *const PARALLEL_MARKS[] = {"/CMakeFiles/", "/meson-private/", NULL};

static bool is_marked(const struct compile *compile, const char *const *marks)
{
    const struct command *command = &compile->command;
    AUTO_FREE char *source = path_join(compile->cwd, command_subject(command));
    AUTO_FREE char *output = path_join(compile->cwd, command->output ?: "a.out");
    for (; *marks; marks++)
        if (strstr(source, *marks) || strstr(output, *marks))
            return true;
    return false;
}

static bool has_input_within(const struct compile *compile, const char *const *dirs)
{
    const struct strvec *inputs = &compile->command.inputs;
    for (size_t i = 0; i < inputs->count; i++) {
        AUTO_FREE char *path = path_join(compile->cwd, inputs->items[i]);
        for (const char *const *dir = dirs; *dir; dir++)
            if (path_within(path, *dir))
                return true;
    }
    return false;
}

static bool is_probe(const struct answerer *answerer, const struct compile *compile)
{
    const char *const temporary[] = {"/tmp", env_get(&compile->caller_env, "TMPDIR"), NULL};
    return compile->command.purpose == PURPOSE_QUERY || is_marked(compile, PROBE_MARKS) ||
           (answerer->source_dirs && !has_input_within(compile, answerer->source_dirs) &&
            has_input_within(compile, temporary));
}

static struct compile *receive(const struct answerer *answerer, struct call *call)
{
    struct error err;
    if (call_receive(call, &err))
        return compile_new(answerer->shop, answerer->sandbox, call->cwd, &call->words, &call->env);
    call_send_error(call, &err);
    return NULL;
}

/* One end of a pipe must not wait for the slot that the other end holds. */
static bool pass_through(struct compile *compile, struct call *call, struct error *err)
{
    if (compile->command.streams) {
        call_send_run(call);
        return true;
    }
    enum load load = compile->command.purpose == PURPOSE_LINK ? LOAD_LINK : LOAD_COMPILE;
    if (!gate_enter(&compile->shop->gate, load, &compile->cancel, err))
        return false;
    call_send_run(call);
    while (cancel_sleep(&compile->cancel, INT32_MAX))
        continue;
    gate_leave(&compile->shop->gate, load);
    return true;
}

static bool resolve(const struct answerer *answerer, struct compile *compile, struct error *err)
{
    return resolve_key(compile, err) &&
           (compile->command.route == ROUTE_PASS || scouting_take(answerer->scouting, compile) ||
            resolve_outcome(compile, err));
}

static bool serve(const struct answerer *answerer, struct compile *compile, struct call *call,
                  struct error *err)
{
    int64_t start = clock_steady_ms();
    gate_note_call(&answerer->shop->gate, false);
    if (!resolve(answerer, compile, err))
        return false;
    bool passed = compile->command.route == ROUTE_PASS;
    tally_compile(answerer->tally, compile, clock_steady_ms() - start);

    /* A compiler that is passed through is traced along with the backend. */
    if (answerer->inside_dirs && !passed)
        tally_findings(answerer->tally,
                       str_equal(compile->unstorable, REASON_CHANGED) ? NULL : &compile->observed,
                       &compile->view, answerer->inside_dirs);
    if (answerer->inside_dirs && (compile->command.native_cpu || compile->command.native_gpu))
        tally_findings(answerer->tally, NULL, NULL, NULL);
    return passed ? pass_through(compile, call, err)
                  : call_send_outcome(call, &compile->outcome, err);
}

void answer_real_pass(void *context, struct call *call)
{
    const struct answerer *answerer = context;
    AUTO_PTR(compile) compile = receive(answerer, call);
    if (!compile)
        return;
    if (is_probe(answerer, compile)) {
        call_send_run(call);
        return;
    }
    AUTO(cancel_hook) on_hang_up = {0};
    AUTO(cancel_hook) on_stop = {0};
    cancel_hook_chain(&call->hang_up, &on_hang_up, &compile->cancel);
    cancel_hook_chain(answerer->shop->cancel, &on_stop, &compile->cancel);
    struct error err = {0};
    if (serve(answerer, compile, call, &err))
        return;
    if (!cancel_fired(&compile->cancel))
        tally_farm_error(answerer->tally, &err);
    call_send_error(call, &err);
}

static void send_placeholders(struct call *call, const struct command *command)
{
    struct error ignored;
    if (command->output && !command->streams)
        call_send_file(call, command->output, PLACEHOLDER);
    if (command->depfile && !command->streams)
        call_send_file(call, command->depfile, "");
    call_send_outcome(call, &(struct outcome){0}, &ignored);
}

void answer_scout(void *context, struct call *call)
{
    const struct answerer *answerer = context;
    AUTO_PTR(compile) compile = receive(answerer, call);
    if (!compile)
        return;
    if (is_marked(compile, PARALLEL_MARKS) || env_get(&call->env, "CARGO")) {
        cancel_fire(answerer->give_up);
        return;
    }
    const struct command *command = &compile->command;
    if (is_probe(answerer, compile) || !has_input_within(compile, answerer->source_dirs)) {
        call_send_run(call);
        return;
    }
    gate_note_call(&answerer->shop->gate, true);
    send_placeholders(call, command);
    compile->scouted = true;
    struct error ignored;
    if (command->route == ROUTE_STEPS && resolve_key(compile, &ignored) &&
        command->route == ROUTE_STEPS)
        scouting_start(answerer->scouting, MOVE(compile));
}
