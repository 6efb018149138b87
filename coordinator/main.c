#include <getopt.h>
#include <signal.h>

#include "coordinator/coordinator.h"
#include "lib/base/machine.h"
#include "lib/base/path.h"
#include "lib/base/str.h"
#include "lib/base/version.h"

static const char USAGE[] =
    "usage: farm-coordinator [OPTION]...\n"
    "\n"
    "Keeps a farm's builds and cache, and hands their work to the workers that join.\n"
    "\n"
    "  --home DIR           where its state and its socket, DIR/socket, are\n"
    "                       (default: FARM_HOME/coordinator)\n"
    "  --listen ADDRESS     also listen on 127.0.0.1:PORT, [::1]:PORT, localhost:PORT or\n"
    "                       unix:PATH; port 0 picks one; may be repeated\n"
    "  --index ADDRESS      serve the wheel index on this loopback address, or `none`\n"
    "                       (default: FARM_INDEX, else where it was served before)\n"
    "  --idle-exit SECONDS  leave after this long without a build or a client's call\n"
    "  --lease-ms N         give a worker's work to others after this long without word\n"
    "                       from it (default: 10000)\n"
    "  --help, --version\n";

static const struct option OPTIONS[] = {
    {"home", required_argument, NULL, 'd'},     {"listen", required_argument, NULL, 'l'},
    {"index", required_argument, NULL, 'x'},    {"idle-exit", required_argument, NULL, 'i'},
    {"lease-ms", required_argument, NULL, 'm'}, {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'v'},        {0},
};

static bool parse_number(const char *flag, uint64_t least, uint64_t *value, struct error *err)
{
    return (str_to_u64(optarg, value) && *value >= least && *value <= INT32_MAX) ||
           error_set(err, ERROR_INVALID, "%s takes a whole number from %d to %d, not '%s'", flag,
                     (int)least, INT32_MAX, optarg);
}

static bool bad_usage(struct error *err, const char *problem, const char *word)
{
    error_set(err, ERROR_INVALID, "%s '%s'", problem, word);
    return error_hint(err, "see farm-coordinator --help");
}

/* Sets `answer` if there is nothing to do but print it. */
static bool parse(int argc, char **argv, struct coordinator_options *options, const char **answer,
                  struct error *err)
{
    for (int option; (option = getopt_long(argc, argv, "+:h", OPTIONS, NULL)) != -1;) {
        switch (option) {
        case 'd':
            if (!optarg[0])
                return bad_usage(err, "missing value for", "--home");
            options->home = optarg;
            break;
        case 'l':
            strvec_push(&options->listen, optarg);
            break;
        case 'x':
            options->index = optarg;
            break;
        case 'i':
            if (!parse_number("--idle-exit", 1, &options->idle_exit_ms, err))
                return false;
            options->idle_exit_ms *= 1000;
            break;
        case 'm':
            if (!parse_number("--lease-ms", 100, &options->lease_ms, err))
                return false;
            break;
        case 'h':
        case 'v':
            *answer = option == 'h' ? USAGE : "farm-coordinator " WHEELFARM_VERSION "\n";
            return true;
        default:
            return bad_usage(err, option == ':' ? "missing value for" : "unknown option",
                             argv[optind - (optind > 1)]);
        }
    }
    return optind == argc || bad_usage(err, "unexpected argument", argv[optind]);
}

int main(int argc, char **argv)
{
    signal(SIGPIPE, SIG_IGN);
    /* The pool's threads mostly wait for the disk, and a short job must not queue behind them. */
    setenv("UV_THREADPOOL_SIZE", "16", 0);

    AUTO_FREE char *farm_home = machine_farm_home();
    AUTO_FREE char *default_home = path_join(farm_home, "coordinator");
    struct coordinator_options options = {.home = default_home, .lease_ms = 10000};
    const char *index = getenv("FARM_INDEX");
    options.index = index && index[0] ? index : NULL;
    struct error err = {0};
    const char *answer = NULL;
    bool ok =
        parse(argc, argv, &options, &answer, &err) && (answer || coordinator_run(&options, &err));
    strvec_release(&options.listen);
    if (!ok) {
        error_print(&err, stderr);
        return error_exit_status(&err);
    }
    if (answer)
        fputs(answer, stdout);
    return 0;
}
