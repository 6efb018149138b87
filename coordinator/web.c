#include "coordinator/web.h"

#include <errno.h>
#include <fcntl.h>
#include <microhttpd.h>
#include <netinet/in.h>
#include <strings.h>
#include <unistd.h>

#include "coordinator/message.h"
#include "coordinator/routes.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/path.h"
#include "lib/base/str.h"

enum {
    /* Below the ports that the kernel gives to outgoing connections, which might take ours. */
    FIRST_PORT = 20000,
    PORT_COUNT = 10000,
    PORT_TRIES = 100,
    CONNECTION_LIMIT = 256,
    SILENCE_LIMIT_S = 60,
};

static const char *const LOOPBACK[] = {"127.0.0.1", "localhost", "[::1]"};

/* What follows the name of the loopback host that the text starts with, or NULL. */
static const char *after_loopback(const char *text)
{
    for (size_t i = 0; i < COUNT_OF(LOOPBACK); i++) {
        size_t length = strlen(LOOPBACK[i]);
        if (strncasecmp(text, LOOPBACK[i], length) == 0 && (!text[length] || text[length] == ':'))
            return text + length;
    }
    return NULL;
}

static struct MHD_Response *response_of(struct answer *answer)
{
    AUTO_CLOSE int fd = answer->file ? open(answer->file, O_RDONLY | O_CLOEXEC) : -1;
    if (answer->file && fd < 0) {
        answer_release(answer);
        answer_refuse(answer, 500, "the file cannot be opened");
    }
    struct MHD_Response *response =
        answer->file ? MHD_create_response_from_fd64(answer->size, MOVE_FD(fd))
                     : MHD_create_response_from_buffer(strlen(answer->body), answer->body,
                                                       MHD_RESPMEM_MUST_COPY);
    if (!response)
        abort();
    MHD_add_response_header(response, "Content-Type", answer->type);
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    MHD_add_response_header(response, "Cache-Control",
                            answer->file ? "max-age=31536000, immutable" : "no-cache");
    if (!answer->file)
        MHD_add_response_header(response, "Vary", "Accept");
    if (answer->location)
        MHD_add_response_header(response, "Location", answer->location);
    if (answer->status == 405)
        MHD_add_response_header(response, "Allow", "GET, HEAD");
    return response;
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *body, size_t *body_length, void **started)
{
    (void)version, (void)body;
    struct coordinator *co = context;
    bool reads = str_equal(method, "GET") || str_equal(method, "HEAD");
    if (!*started) {
        *started = co;
        co->web.requests++;
        if (reads) /* an answer before the request's end would close the connection */
            return MHD_YES;
    }
    if (*body_length)
        return MHD_NO;

    /* A web page could point a name of its own at loopback, and read the wheels through that. */
    const char *host = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Host");
    AUTO(answer) answer = {0};
    if (host && !after_loopback(host))
        answer_refuse(&answer, 403, "address this index as 127.0.0.1, [::1] or localhost");
    else if (!reads)
        answer_refuse(&answer, 405, "this index can only be read");
    else
        routes_answer(co, path, MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Accept"),
                      &answer);
    struct MHD_Response *response = response_of(&answer);
    enum MHD_Result result = MHD_queue_response(connection, answer.status, response);
    MHD_destroy_response(response);
    return result;
}

static void on_completed(void *context, struct MHD_Connection *connection, void **started,
                         enum MHD_RequestTerminationCode how)
{
    (void)connection, (void)how;
    struct web *web = context;
    web->was_used = true;
    if (MOVE(*started))
        web->requests--;
}

static int open_port(bool six, uint16_t port)
{
    struct sockaddr_in v4 = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    struct sockaddr_in6 v6 = {AF_INET6, htons(port), .sin6_addr = in6addr_loopback};
    int fd = socket(six ? AF_INET6 : AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
                   bind(fd, six ? (void *)&v6 : (void *)&v4, six ? sizeof(v6) : sizeof(v4)) == 0 &&
                   listen(fd, SOMAXCONN) == 0))
        return fd;
    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

static bool listen_on(struct coordinator *co, const char *address, struct error *err)
{
    const char *rest = after_loopback(address);
    uint64_t port;
    if (!rest || !rest[0] || !str_to_u64(rest + 1, &port) || !port || port > UINT16_MAX) {
        error_set(err, ERROR_INVALID, "the index cannot be served on '%s'", address);
        error_cause(err, "it is neither encrypted nor authenticated, so it stays on loopback");
        return error_hint(err, "give 127.0.0.1, [::1] or localhost with a port, or none");
    }
    bool six = address[0] == '[';
    int fd = open_port(six, (uint16_t)port);
    if (fd < 0) {
        error_errno(err, "the index cannot be served on %s", address);
        return error_hint(err, "free that port, or restart the coordinator with another in "
                               "FARM_INDEX or --index");
    }
    co->web.daemon = MHD_start_daemon(
        MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC, 0, NULL, NULL,
        on_request, co, MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_NOTIFY_COMPLETED, on_completed,
        &co->web, MHD_OPTION_CONNECTION_LIMIT, (unsigned)CONNECTION_LIMIT,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)SILENCE_LIMIT_S, MHD_OPTION_END);
    if (!co->web.daemon)
        return error_set(err, ERROR_SYSTEM, "the index's HTTP server cannot start");
    snprintf(co->web.url, sizeof(co->web.url), "http://%s:%d", six ? "[::1]" : "127.0.0.1",
             (int)port);
    log_info("serving the index at %s/simple/", co->web.url);
    return true;
}

/* The first try depends only on the home, so that one that was deleted gets its address back. */
static bool listen_anew(struct coordinator *co, struct error *err)
{
    struct digest home = digest_of(co->options->home, strlen(co->options->home));
    unsigned long first = strtoul(home.hex + 56, NULL, 16);
    for (unsigned long i = 0; i < PORT_TRIES; i++) {
        AUTO_FREE char *address =
            str_format("127.0.0.1:%lu", FIRST_PORT + (first + i) % PORT_COUNT);
        if (listen_on(co, address, err))
            return true;
    }
    return false;
}

static bool serve(struct coordinator *co, bool asked, struct error *err)
{
    AUTO_FREE char *path = path_join(co->options->home, "index-address");
    AUTO(strbuf) kept = {0};
    const char *given = co->options->index;
    if (!given && file_exists(path) && !file_read(path, sizeof(co->web.url), &kept, err))
        return false;
    if (kept.length)
        return listen_on(co, str_trim(kept.data), err);
    if (!given && !asked)
        return true;
    if (!(given ? listen_on(co, given, err) : listen_anew(co, err)))
        return false;
    const char *address = str_after(co->web.url, "http://");
    if (file_write(path, address, strlen(address), 0600, err))
        return true;
    web_stop(&co->web);
    return false;
}

bool web_start(struct coordinator *co, struct error *err)
{
    if (str_equal(co->options->index, "none") || serve(co, false, err))
        return true;
    if (!co->options->index)
        log_warning("%s", err->message);
    return !co->options->index;
}

void web_stop(struct web *web)
{
    if (web->daemon)
        MHD_stop_daemon(MOVE(web->daemon));
}

bool web_take_use(struct web *web)
{
    return atomic_exchange(&web->was_used, false) || web->requests;
}

void handle_open_index(void *context, struct call *call, const void *request)
{
    (void)request;
    struct coordinator *co = context;
    struct error err;
    error_set(&err, ERROR_INVALID, "this coordinator was told to serve no index");
    error_hint(&err, "restart it without `--index none` or FARM_INDEX=none");
    bool ok = co->web.daemon || (!str_equal(co->options->index, "none") && serve(co, true, &err));
    AUTO_JSON *report = json_pack("{ss}", "url", co->web.url);
    call_report(call, report, ok ? NULL : &err);
}
