#include <signal.h>
#include <sys/stat.h>
#include <uv.h>

#include "lib/access/token.h"
#include "lib/base/machine.h"
#include "lib/base/path.h"
#include "lib/base/str.h"
#include "lib/base/version.h"
#include "lib/rpc/server.h"
#include "lib/sandbox/sandbox.h"
#include "worker/limits.h"
#include "worker/worker.h"

static void prepare_process(void)
{
    umask(022);
    signal(SIGPIPE, SIG_IGN);
    server_allow_all_files(); /* every waiting compile of every build holds a socket */
    free(token_take_variable());
}

static char *default_name(const struct home *home)
{
    char host[UV_MAXHOSTNAMESIZE] = "";
    uv_os_gethostname(host, &(size_t){sizeof(host)});
    return str_format("%.64s/%.63s", host, path_base(home->dir));
}

static const char *named_coordinator(const struct options *options)
{
    const char *variable = getenv("FARM_COORDINATOR");
    return options->coordinator ?: variable && variable[0] ? variable : NULL;
}

/* A worker that joins must find its home again, so it does not take just any that is free. */
static char *chosen_home(const struct options *options)
{
    if (options->home)
        return xstrdup(options->home);
    AUTO_FREE char *farm_home = machine_farm_home();
    AUTO_FREE char *dir = path_join(farm_home, "joined");
    AUTO_FREE char *joined = identity_address(dir);
    bool returns = joined && str_equal(named_coordinator(options) ?: joined, joined);
    return options->join || returns ? MOVE(dir) : NULL;
}

static bool find_farm(struct options *options, struct home *home, struct error *err)
{
    if (options->join &&
        !identity_join(home->dir, options->join, options->coordinator, options->name, err))
        return false;
    AUTO_FREE char *joined = identity_address(home->dir);
    AUTO_FREE char *farm_home = machine_farm_home();
    if (!options->coordinator)
        options->coordinator = xstrdup(joined ?: named_coordinator(options))
                                   ?: str_format("unix:%s/coordinator/socket", farm_home);
    return !joined || str_starts(options->coordinator, "unix:") ||
           identity_open(&home->identity, home->dir, options->coordinator, err);
}

static bool run(struct options *options, struct error *err)
{
    if (options->help || options->version) {
        fputs(options->help ? OPTIONS_HELP : "farm-worker " WHEELFARM_VERSION "\n", stdout);
        return true;
    }
    prepare_process();
    if (!limits_leave_cores(options->left_cores, err))
        return false;
    AUTO(home) home = {0};
    AUTO_FREE char *dir = chosen_home(options);
    if (!home_init(&home, dir, err) || (options->sandboxed && !sandbox_probe(err)))
        return false;
    if (!options->name)
        options->name = default_name(&home);
    if (options->sandboxed && options->slots)
        options->cgroup = limits_make_cgroup(options->memory_bytes);
    if (!options->no_gpus && !gpus_find(&options->gpus, options->sandboxed, err))
        return false;
    if (!options->slots && !options->drivers && !options->gpus.count)
        return error_set(err, ERROR_INVALID,
                         "with no slots, no drivers and no GPU there is nothing to do");
    return find_farm(options, &home, err) && worker_run(options, &home, err);
}

int main(int argc, char **argv)
{
    AUTO(options) options = {0};
    struct error err;
    if (options_parse(&options, argc, argv, &err) && run(&options, &err))
        return 0;
    token_hide(err.message);
    error_print(&err, stderr);
    return error_exit_status(&err);
}
