#include <getopt.h>
#include <malloc.h>
#include <signal.h>

#include "coordinator/coordinator.h"
#include "lib/base/machine.h"
#include "lib/base/path.h"
#include "lib/base/str.h"
#include "lib/base/version.h"
#include "lib/rpc/accept.h"
#include "lib/rpc/wire.h"

enum {
    HOST_LIMIT = 253
};

static const char USAGE[] =
    "usage: farm-coordinator [OPTION]...\n"
    "\n"
    "Keeps a farm's builds and cache, and hands their work to the workers that join.\n"
    "\n"
    "  --home DIR           where its state and its socket, DIR/socket, are\n"
    "                       (default: FARM_HOME/coordinator)\n"
    "  --listen ADDRESS     also listen on tls:HOST:PORT, where callers need a token; or for\n"
    "                       this machine alone on 127.0.0.1:PORT, [::1]:PORT, localhost:PORT\n"
    "                       or unix:PATH; port 0 picks one; may be repeated\n"
    "  --index ADDRESS      serve the wheel index on tls:HOST:PORT, on a loopback address, or\n"
    "                       `none` (default: FARM_INDEX, else where it was served before)\n"
    "  --public-name HOST   how other machines reach this one (default: the host that it\n"
    "                       listens on, else its host name)\n"
    "  --tls-cert FILE      show this chain to installers and browsers, with the key in\n"
    "  --tls-key FILE       (default: one from the farm's own authority)\n"
    "  --certify SECONDS    how long a worker's certificate lasts (default: 30 days)\n"
    "  --patience-ms N      for a connection to show its token; a request may take six\n"
    "                       times as long (default: 10000)\n"
    "  --idle-exit SECONDS  leave after this long without a build or a client's call\n"
    "  --lease-ms N         give a worker's work to others after this long without word\n"
    "                       from it (default: 10000)\n"
    "  --help, --version\n";

static const struct option OPTIONS[] = {
    {"home", required_argument, NULL, 'd'},
    {"listen", required_argument, NULL, 'l'},
    {"index", required_argument, NULL, 'x'},
    {"idle-exit", required_argument, NULL, 'i'},
    {"lease-ms", required_argument, NULL, 'm'},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'v'},
    {"public-name", required_argument, NULL, 'n'},
    {"tls-cert", required_argument, NULL, 'c'},
    {"tls-key", required_argument, NULL, 'k'},
    {"certify", required_argument, NULL, 'y'},
    {"patience-ms", required_argument, NULL, 'p'},
    {0},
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

static bool is_host(const char *text)
{
    AUTO_FREE char *address = str_format(strchr(text, ':') ? "[%s]:0" : "%s:0", text);
    int port;
    AUTO_FREE char *host = wire_host(address, &port);
    struct in6_addr number;
    return host && strlen(host) <= HOST_LIMIT &&
           (!strchr(host, ':') || uv_inet_pton(AF_INET6, host, &number) == 0);
}

static bool parse_access(int option, struct access_options *options, struct error *err)
{
    switch (option) {
    case 'n':
        options->public_name = optarg;
        return is_host(optarg) ||
               bad_usage(err, "--public-name takes a host without a port, not", optarg);
    case 'y':
        return parse_number("--certify", 2, &options->certificate_s, err);
    case 'p':
        return parse_number("--patience-ms", 100, &options->patience_ms, err);
    default:
        *(option == 'c' ? &options->chain_file : &options->key_file) = optarg;
        return true;
    }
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
        case 'n':
        case 'c':
        case 'k':
        case 'y':
        case 'p':
            if (!parse_access(option, &options->access, err))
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
    if (!options->access.chain_file != !options->access.key_file)
        return bad_usage(err, "missing option",
                         options->access.key_file ? "--tls-cert" : "--tls-key");
    return optind == argc || bad_usage(err, "unexpected argument", argv[optind]);
}

int main(int argc, char **argv)
{
    /* A long queue takes a sixth less with few arenas, and with large tables given back. */
    mallopt(M_ARENA_MAX, 2);
    mallopt(M_MMAP_THRESHOLD, 4 << 20);
    signal(SIGPIPE, SIG_IGN);
    server_allow_all_files();
    accept_guard();
    /* The pool's threads mostly wait for the disk, and a short job must not queue behind them. */
    setenv("UV_THREADPOOL_SIZE", "16", 0);

    AUTO_FREE char *farm_home = machine_farm_home();
    AUTO_FREE char *default_home = path_join(farm_home, "coordinator");
    struct coordinator_options options = {
        .home = default_home,
        .lease_ms = 10000,
        .access = {.certificate_s = 30ULL * 24 * 3600, .patience_ms = 10000}};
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
