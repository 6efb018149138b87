#include "farmctl/child.h"

#include <sys/resource.h>
#include <uv.h>

#include "lib/base/mem.h"

struct child {
    uv_process_t process;
    const struct interrupt *interrupt;
    struct cancel_hook hook;
    int status;
};

static void pass_signal(void *context)
{
    const struct child *child = context;
    if (!child->interrupt->from_terminal)
        uv_kill(child->process.pid, child->interrupt->signal ?: SIGTERM);
}

static void on_child_exit(uv_process_t *process, int64_t status, int signal)
{
    struct child *child = CONTAINER_OF(process, struct child, process);
    cancel_hook_release(&child->hook);
    child->status = signal ? 128 + signal : (int)status;
}

/* Each waiting compiler holds one of ours. The command keeps the old limit, as select() needs. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

bool child_run(const struct strvec *argv, const struct strvec *env,
               const struct interrupt *interrupt, struct cancel *stop, int *status,
               struct error *err)
{
    uv_stdio_container_t stdio[3];
    for (int fd = 0; fd < 3; fd++)
        stdio[fd] = (uv_stdio_container_t){UV_INHERIT_FD, .data.fd = fd};
    uv_process_options_t options = {
        .exit_cb = on_child_exit,
        .file = argv->items[0],
        .args = argv->items,
        .env = env->items,
        .stdio_count = COUNT_OF(stdio),
        .stdio = stdio,
    };
    uv_loop_t loop;
    if (uv_loop_init(&loop) != 0)
        abort();

    struct child child = {.interrupt = interrupt};
    int failure = uv_spawn(&loop, &child.process, &options);
    if (!failure) {
        raise_descriptor_limit();
        cancel_hook_add(stop, &child.hook, pass_signal, &child);
        uv_run(&loop, UV_RUN_DEFAULT);
    }
    uv_close((uv_handle_t *)&child.process, NULL);
    uv_run(&loop, UV_RUN_DEFAULT);
    uv_loop_close(&loop);

    *status = !failure ? child.status : failure == UV_ENOENT ? 127 : 126;
    return !failure ||
           error_set(err, ERROR_INVALID, "cannot run %s: %s", options.file, uv_strerror(failure));
}
