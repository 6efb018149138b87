#include "worker/execution.h"

#include <errno.h>
#include <signal.h>

#include "lib/base/str.h"
#include "lib/store/size.h"

/* How a line starts, after any "PROGRAM: ", when a tool or its child has run out of memory. */
static const char *const MEMORY_MESSAGES[] = {
    "fatal error: Killed signal terminated program", /* gcc */
    "internal compiler error: Killed",               /* gcc before 8 */
    "out of memory allocating",                      /* gcc, binutils */
    "virtual memory exhausted",                      /* gcc */
    "error: unable to execute command: Killed",      /* clang */
    "LLVM ERROR: out of memory",                     /* clang, cicc */
    "Catastrophic error: out of memory",             /* cudafe++, cicc */
    "ptxas fatal   : Memory allocation failure",
};

/* How a line ends when a tool could not write. The assembler adds the quotes. */
static const char *const DISK_MESSAGES[] = {
    ": No space left on device",
    ": 'No space left on device'",
    ": Disk quota exceeded",
    ": 'Disk quota exceeded'",
};

/* Only at the start of a line, so that a diagnostic which quotes such words does not count. */
static bool line_blames_memory(const char *line)
{
    const char *after_program = str_after(line + strcspn(line, ": "), ": ");
    for (size_t i = 0; i < COUNT_OF(MEMORY_MESSAGES); i++)
        if (str_starts(line, MEMORY_MESSAGES[i]) ||
            (after_program && str_starts(after_program, MEMORY_MESSAGES[i])))
            return true;
    return false;
}

/* Not in a quoted source line, which is indented, nor in the source's own message. */
static bool line_blames_disk(const char *line)
{
    for (size_t i = 0; i < COUNT_OF(DISK_MESSAGES); i++)
        if (str_ends(line, DISK_MESSAGES[i]))
            return line[0] != ' ' && !strstr(line, "#error") && !strstr(line, "assertion failed");
    return false;
}

/* The first such line among the messages of a process that failed, or NULL. */
static char *find_complaint(const struct process *process, bool (*blames)(const char *line))
{
    for (const char *at = strbuf_str(&process->err); process->status != 0 && *at;) {
        const char *end = strchrnul(at, '\n');
        AUTO_FREE char *line = xstrndup(at, (size_t)(end - at));
        if (blames(line))
            return MOVE(line);
        at = end + (*end == '\n');
    }
    return NULL;
}

static bool prepare(struct execution *execution, const struct digest *digest, struct error *err)
{
    struct action *action = &execution->action;
    if (!action_fetch(action, execution->client, digest, execution->cancel, err))
        return false;
    if (action->rooted && !execution->sandboxed)
        return error_set(err, ERROR_SYSTEM, "a worker without a sandbox cannot run a rooted step");
    enum stage_kind sandboxed = action->rooted ? STAGE_ROOTED : STAGE_RELATIVE;
    return stage_init(&execution->stage, execution->sandboxed ? sandboxed : STAGE_BARE,
                      execution->shelf, action, err) &&
           stage_fill(&execution->stage, execution->client, execution->cancel, err);
}

/*
 * While a program is being copied, another thread's new child may hold its descriptor for a moment,
 * and until then the kernel will not start it.
 */
static bool run_when_not_busy(const struct sandbox *sandbox, struct process *process,
                              struct error *err)
{
    enum {
        TRIES = 50,
        PAUSE_MS = 20
    };
    for (int tries = 1; !sandbox_run(sandbox, process, err); tries++) {
        if (tries == TRIES || !str_ends(err->message, strerror(ETXTBSY)))
            return false;
        cancel_sleep(process->cancel, PAUSE_MS);
    }
    return true;
}

static bool run(struct execution *execution, struct error *err)
{
    const Reapi__Command *command = execution->action.command;
    struct process *process = &execution->process;
    for (size_t i = 0; i < command->n_arguments; i++)
        strvec_push(&process->argv, command->arguments[i]);
    for (size_t i = 0; i < command->n_environment_variables; i++)
        strvec_pushf(&execution->env, "%s=%s", command->environment_variables[i]->name,
                     command->environment_variables[i]->value);
    process->env = &execution->env;
    process->cwd = execution->cwd = stage_seen_cwd(&execution->stage);
    process->cancel = execution->cancel;

    if (execution->stage.kind == STAGE_BARE) {
        env_set(&execution->env, "TMPDIR", execution->stage.tmp);
        return run_when_not_busy(NULL, process, err);
    }
    AUTO(sandbox) sandbox = {.expendable = true, .cgroup = execution->cgroup};
    stage_mount(&execution->stage, &sandbox);
    return run_when_not_busy(&sandbox, process, err);
}

static bool collect(struct execution *execution, struct error *err)
{
    const struct process *process = &execution->process;
    execution->out = blob_list_add_data(&execution->blobs, process->out.data, process->out.length);
    execution->err = blob_list_add_data(&execution->blobs, process->err.data, process->err.length);
    for (size_t i = 0; i < execution->action.command->n_output_paths; i++) {
        struct made_file file = {execution->action.command->output_paths[i]};
        AUTO_FREE char *path = stage_find_output(&execution->stage, i, &file.executable);
        if (!path)
            continue;
        if (!digest_of_file(path, &file.digest, err))
            return false;
        blob_list_add_file(&execution->blobs, &file.digest, path);
        *ARRAY_PUSH(execution->files, execution->file_count) = file;
    }
    return store_put(client_store(execution->client), &execution->blobs, err);
}

bool execution_run(struct execution *execution, const struct digest *action, struct error *err)
{
    if (!prepare(execution, action, err))
        return error_wrap(err, "preparing the step");
    if (!run(execution, err))
        return false;
    AUTO_FREE char *no_memory = find_complaint(&execution->process, line_blames_memory);
    AUTO_FREE char *no_disk = find_complaint(&execution->process, line_blames_disk);
    if (no_disk) {
        error_set(err, ERROR_SYSTEM, "the disk that holds %s is full", execution->shelf->dir);
        error_cause(err, "%s", no_disk);
        return error_hint(err, FULL_DISK_HINT);
    }
    execution->killed = execution->process.signal == SIGKILL || no_memory;
    return execution->killed || collect(execution, err) ||
           error_wrap(err, "collecting the step's outputs");
}

void execution_release(struct execution *execution)
{
    process_release(&execution->process);
    free(execution->files);
    blob_list_release(&execution->blobs);
    strvec_release(&execution->env);
    free(execution->cwd);
    stage_release(&execution->stage);
    action_release(&execution->action);
}
