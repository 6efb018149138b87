/* farmctl run: we are the driver, around the user's own command at its real paths. */
#include <fcntl.h>
#include <sys/file.h>

#include "farmctl/child.h"
#include "farmctl/commands.h"
#include "farmctl/connection.h"
#include "farmctl/keeper.h"
#include "farmctl/report.h"
#include "farmctl/summary.h"
#include "farmctl/terminal.h"
#include "lib/base/file.h"
#include "lib/base/machine.h"
#include "lib/base/path.h"
#include "lib/base/str.h"
#include "lib/driver/desk.h"
#include "lib/driver/standins.h"
#include "lib/driver/toolkit.h"

struct run {
    const struct options *options;
    struct interrupt *interrupt;
    struct connection connection;
    struct cancel stop; /* fires on an interrupt, and when the lease ends */
    int status;         /* the command's; -1 if it was not tried */

    /* The lease lasts while its stream is open, which a thread watches. */
    Farm__Lease *lease;
    struct stream *stream;
    struct cancel hang_up;
    struct error lost; /* how the stream ended; read it after the thread has */
};

static void run_release(struct run *run)
{
    if (run->stream)
        stream_free(run->stream);
    auto_message(&run->lease);
    connection_release(&run->connection);
}

static bool take_lease(struct client *client, void *context, struct error *err)
{
    struct run *run = context;
    /* Only the program names the build: its arguments may hold secrets. */
    AUTO_FREE char *name = str_format("run %.100s", path_base(run->options->operands.items[0]));
    AUTO_JSON *valid_name = json_text(name);
    Farm__RunRequest request = FARM__RUN_REQUEST__INIT;
    request.name = (char *)json_string_value(valid_name);

    AUTO_PTR(stream) stream =
        stream_open(client_channel(client), &farm__farm__descriptor, "OpenRun", &run->hang_up);
    stream_send(stream, &request.base, true);
    run->lease = stream_receive(stream, err);
    if (!run->lease)
        return error_retitle(err, err->kind ?: ERROR_SYSTEM, "the coordinator opened no build");
    run->stream = MOVE(stream);
    return true;
}

static void *watch_lease(void *context)
{
    struct run *run = context;
    struct error err = {0};
    for (void *message; (message = stream_receive(run->stream, &err));)
        auto_message(&message);
    if (!cancel_fired(&run->hang_up))
        run->lost = err;
    cancel_fire(&run->stop);
    return NULL;
}

/* FARM_HOME/NAME, made if missing, as a path without symlinks. */
static char *real_folder(const char *name, struct error *err)
{
    AUTO_FREE char *home = machine_farm_home();
    AUTO_FREE char *path = path_join(home, name);
    if (!dir_make(path, err))
        return NULL;
    char *real = realpath(path, NULL);
    if (!real)
        error_errno(err, "resolving %s", path);
    return real;
}

static bool lead_to_standins(struct strvec *env, struct error *err)
{
    AUTO_FREE char *dir = real_folder("standins", err);
    if (dir && strchr(dir, ':')) {
        error_set(err, ERROR_INVALID, "%s cannot be put on PATH, since it holds a colon", dir);
        return error_hint(err, "choose another FARM_HOME");
    }
    AUTO_FREE char *cuda = toolkit_home(env);
    return dir && standins_make(dir, dir, cuda, cuda, env, err);
}

/* Every run holds a shared lock on the folder. One that is alone clears what killed ones left. */
static int share_runs_folder(const char *runs, struct error *err)
{
    AUTO_CLOSE int fd = open(runs, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO(strvec) left = {0};
    struct error ignored;
    if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
        dir_list(runs, &left, &ignored);
    for (size_t i = 0; i < left.count; i++) {
        AUTO_FREE char *path = path_join(runs, left.items[i]);
        dir_remove(path, &ignored);
    }
    if (fd >= 0 && flock(fd, LOCK_SH) == 0)
        return MOVE_FD(fd);
    error_errno(err, "locking %s", runs);
    return -1;
}

/* True if the command ran and the farm served it, whatever the command's status. */
static bool drive(struct run *run, struct farm *farm, struct error *err)
{
    AUTO(strvec) env = {0};
    env_inherit(&env);
    AUTO_FREE char *runs = real_folder("client/runs", err);
    AUTO_CLOSE int lock = runs ? share_runs_folder(runs, err) : -1;
    if (lock < 0 || !lead_to_standins(&env, err))
        return false;
    AUTO_TEMP_DIR char *scratch = dir_make_temp(runs, "run-", err);
    AUTO_FREE char *memo_path = connection_client_path("memo");
    AUTO_PTR(memo) memo = scratch ? memo_open(memo_path, err) : NULL;
    if (!memo)
        return false;

    AUTO_PTR(desk) desk = desk_new(farm, memo, scratch, &run->stop);
    if (!desk_open(desk, NULL, &env, err))
        return false;
    bool ran =
        cancel_check(&run->stop, err) &&
        child_run(&run->options->operands, &env, run->interrupt, &run->stop, &run->status, err);
    bool served = desk_close(desk, ran ? err : &(struct error){0});
    if (ran && !served && err->kind != ERROR_CANCELLED)
        err->kind = ERROR_SYSTEM;
    return ran && served;
}

/* Drives the build and ends it. The error is how it ended. */
static bool drive_and_finish(struct run *run, struct error *err)
{
    struct farm *farm = client_farm_new(run->connection.client, run->lease, err);
    if (!farm)
        return false;
    bool ok = drive(run, farm, err);
    if (ok && run->status != 0)
        ok = error_set(err, ERROR_PACKAGE, "the command ended with status %d", run->status);
    ok &= cancel_check(&run->stop, err);

    struct error finish_err = {0};
    if (client_farm_finish(farm, ok ? NULL : err, NULL, NULL, &finish_err) ||
        err->kind == ERROR_CANCELLED)
        return ok;
    *err = finish_err;
    return error_retitle(err, ERROR_SYSTEM, "the build's end could not be recorded");
}

static bool hold_lease_and_drive(struct run *run, struct error *err)
{
    AUTO(keeper) keeper = {0};
    keeper_start(&keeper, &run->connection);
    AUTO(cancel_hook) hook = {0};
    cancel_hook_chain(&run->interrupt->cancel, &hook, &run->stop);
    pthread_t watcher;
    if (pthread_create(&watcher, NULL, watch_lease, run) != 0)
        abort();
    bool ok = drive_and_finish(run, err);
    cancel_fire(&run->hang_up);
    pthread_join(watcher, NULL);

    if (ok || run->lost.kind == ERROR_NONE || run->interrupt->signal)
        return ok;
    *err = run->lost;
    if (err->kind != ERROR_CANCELLED)
        error_retitle(err, ERROR_SYSTEM, "the farm was lost while the command ran");
    return false;
}

/* Prints the error, unless the command's own status says it all. */
static int exit_status(const struct run *run, const struct error *err)
{
    if (err->kind == ERROR_PACKAGE)
        return run->status;
    if (run->interrupt->signal)
        return run->status > 0 ? run->status : STATUS_CANCELLED;
    int status = terminal_fail(err);
    return err->kind == ERROR_INVALID && run->status > 0 ? run->status : status;
}

static json_t *run_to_report(struct run *run, int *status)
{
    struct error err = {0};
    bool ok = connection_begin(&run->connection, take_lease, run, &err);
    if (ok && (!run->options->quiet || run->connection.info->workers == 0))
        connection_note_workers(&run->connection);
    ok = ok && hold_lease_and_drive(run, &err);
    *status = ok ? 0 : exit_status(run, &err);
    if (!run->lease)
        return report_of_failure(&err);

    struct error fetch_err = {0};
    json_t *report = report_fetch(run->connection.client, run->lease->build, &fetch_err);
    if (!report) {
        *status = ok ? terminal_fail(&fetch_err) : *status;
        return report_of_failure(ok ? &fetch_err : &err);
    }
    if (!ok && !report_is_final(report))
        report_set_failure(report, &err);
    if (!run->options->quiet && err.kind != ERROR_INVALID)
        summary_print_counts(stderr, "farmctl: ", report);
    return report;
}

int command_run(const struct options *options)
{
    /* Opened first, so that a bad path costs no build, and an old report cannot pass for new. */
    struct error err = {0};
    const char *path = options->report ?: "/dev/null";
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (fd < 0) {
        error_errno(&err, "cannot write the report to %s", path);
        err.kind = ERROR_INVALID;
        return terminal_fail(&err);
    }

    AUTO(interrupt) interrupt = {0};
    interrupt_start(&interrupt);
    AUTO(run) run = {
        .options = options,
        .interrupt = &interrupt,
        .connection = {.needs_worker = true, options->sandbox, &interrupt.cancel},
        .status = -1,
    };
    int status;
    AUTO_JSON *report = run_to_report(&run, &status);
    AUTO_FREE char *json = json_dumps(report, JSON_ENSURE_ASCII);
    AUTO_FREE char *line = str_format("%s\n", json);
    if (fd_write_all(fd, line, strlen(line), &err))
        return status;
    error_wrap(&err, "writing the report to %s", path);
    int failure = terminal_fail(&err);
    return status ?: failure;
}
