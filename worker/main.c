#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <uv.h>

#include "lib/base/path.h"
#include "lib/base/str.h"
#include "lib/base/version.h"
#include "lib/sandbox/sandbox.h"
#include "worker/worker.h"

static void prepare_process(void)
{
    umask(022);
    signal(SIGPIPE, SIG_IGN);
    /* Every waiting compile of every build holds a socket. */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

static char *default_name(const struct home *home)
{
    char host[UV_MAXHOSTNAMESIZE] = "";
    uv_os_gethostname(host, &(size_t){sizeof(host)});
    return str_format("%.64s/%.63s", host, path_base(home->dir));
}

static bool run(struct options *options, struct error *err)
{
    if (options->help || options->version) {
        fputs(options->help ? OPTIONS_HELP : "farm-worker " WHEELFARM_VERSION "\n", stdout);
        return true;
    }
    prepare_process();
    AUTO(home) home = {0};
    if (!home_init(&home, options->home, err) || (options->sandboxed && !sandbox_probe(err)))
        return false;
    if (!options->name)
        options->name = default_name(&home);
    if (!options->no_gpus && !gpus_find(&options->gpus, options->sandboxed, err))
        return false;
    if (!options->slots && !options->drivers && !options->gpus.count)
        return error_set(err, ERROR_INVALID,
                         "with no slots, no drivers and no GPU there is nothing to do");
    return worker_run(options, &home, err);
}

int main(int argc, char **argv)
{
    AUTO(options) options = {0};
    struct error err;
    if (options_parse(&options, argc, argv, &err) && run(&options, &err))
        return 0;
    error_print(&err, stderr);
    return error_exit_status(&err);
}
