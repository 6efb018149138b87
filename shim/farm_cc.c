/*
 * Stands in for a compiler, under that compiler's name or as `farm-cc COMPILER ARGUMENTS...`. It
 * hands the call to the driver and waits. It writes the outputs itself, so that they are made with
 * the build's own mounts, user and umask. Hundreds wait at once, so it uses nothing but libc.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "shim/forwarder.h"
#include "shim/protocol.h"

static _Noreturn void fail(const char *what, const char *why)
{
    fprintf(stderr, "farm-cc: error: %s: %s\n", what, why);
    exit(1);
}

/*
 * The compiler may call other stand-ins, as nvcc calls gcc; those calls are its own business. The
 * variable is emptied, since the tracer would put it back if it were gone.
 */
static _Noreturn void become_compiler(char **words)
{
    setenv(SHIM_DRIVER_VARIABLE, "", true);
    execvp(words[0], words);
    fprintf(stderr, "farm-cc: error: %s: %s\n", words[0], strerror(errno));
    exit(127);
}

/* Sets `real` if `program` is a stand-in. */
static bool stands_for(const char *program, char real[PATH_MAX])
{
    const char *name = strrchr(program, '/');
    char link[PATH_MAX + sizeof(SHIM_REAL_DIR)];
    if (!name)
        return false;
    snprintf(link, sizeof(link), "%.*s/" SHIM_REAL_DIR "%s", (int)(name - program), program, name);
    ssize_t length = readlink(link, real, PATH_MAX - 1);
    if (length > 0)
        real[length] = '\0';
    return length > 0;
}

/* The real compiler and its arguments. */
static char **real_command(char **argv)
{
    static char real[PATH_MAX];
    char self[PATH_MAX] = "";
    if (readlink("/proc/self/exe", self, sizeof(self) - 1) > 0 && stands_for(self, real)) {
        argv[0] = real;
        return argv;
    }
    if (!argv[1] || argv[1][0] == '-') {
        fputs("usage: farm-cc COMPILER ARGUMENTS...\n"
              "Within `farmctl run`, this hands one compiler call to the farm.\n",
              stderr);
        exit(2);
    }
    if (stands_for(argv[1], real))
        argv[1] = real;
    return argv + 1;
}

/* By way of the folder's descriptor, since a socket's own path may hold only 107 bytes. */
static int connect_driver(void)
{
    const char *path = getenv(SHIM_DRIVER_VARIABLE);
    int dir = path ? open(path, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    if (dir < 0)
        return -1;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/" SHIM_SOCKET_NAME, dir);
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    if (fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof(address)) != 0) {
        close(fd);
        fd = -1;
    }
    close(dir);
    return fd;
}

static bool write_all(int fd, const char *data, size_t length)
{
    while (length) {
        ssize_t wrote = TEMP_FAILURE_RETRY(write(fd, data, length));
        if (wrote < 0)
            return false;
        data += wrote;
        length -= (size_t)wrote;
    }
    return true;
}

static void receive(int driver, void *data, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t got = TEMP_FAILURE_RETRY(read(driver, (char *)data + done, length - done));
        if (got <= 0)
            fail("no answer", "the build was stopped");
        done += (size_t)got;
    }
}

/* PWD, if it is true: compilers record that spelling of the folder in debug info. */
static void put_working_folder(FILE *out)
{
    char *cwd = get_current_dir_name();
    if (!cwd)
        fail("the working folder", strerror(errno));
    fprintf(out, "%s%c", cwd, 0);
    free(cwd);
}

static void send_call(int driver, char **words)
{
    char *text = NULL;
    size_t length = 0, count = 0;
    FILE *out = open_memstream(&text, &length);
    if (!out)
        fail("the call", strerror(errno));
    put_working_folder(out);
    while (words[count])
        count++;
    fprintf(out, "%zu%c", count, 0);
    for (char **word = words; *word; word++)
        fprintf(out, "%s%c", *word, 0);
    for (char **entry = environ; *entry; entry++)
        fprintf(out, "%s%c", *entry, 0);

    bool whole = fclose(out) == 0;
    struct frame frame = {FRAME_CALL, SHIM_VERSION, length};
    if (!whole || !write_all(driver, (char *)&frame, sizeof(frame)) ||
        !write_all(driver, text, length))
        fail("the call", strerror(errno));
    free(text);
}

static bool copy_out(int driver, uint64_t length, int fd)
{
    static char chunk[64 << 10];
    bool ok = true;
    while (length) {
        size_t size = length < sizeof(chunk) ? length : sizeof(chunk);
        receive(driver, chunk, size);
        ok = ok && write_all(fd, chunk, size);
        length -= size;
    }
    return ok;
}

static mode_t masked(mode_t mode)
{
    mode_t mask = umask(0);
    umask(mask);
    return mode & ~mask;
}

/* Aside and then renamed, so that a build that is stopped never finds half an object. */
static bool write_file(int driver, const struct frame *frame, const char *path)
{
    const char *slash = strrchr(path, '/');
    char temp[PATH_MAX + 32];
    snprintf(temp, sizeof(temp), "%.*s.farm-cc-XXXXXX", slash ? (int)(slash + 1 - path) : 0, path);
    int fd = mkostemp(temp, O_CLOEXEC);
    if (fd < 0)
        return false;
    bool ok = copy_out(driver, frame->length, fd) && fchmod(fd, masked(frame->number)) == 0;
    ok = close(fd) == 0 && ok && rename(temp, path) == 0;
    if (!ok)
        unlink(temp);
    return ok;
}

/* Returns the words, and sets the environment. */
static char **receive_other_call(int driver, const struct frame *frame)
{
    char *text = calloc(frame->length + 1, 1);
    char **words = calloc(frame->length + 2, sizeof(*words)), **next = words;
    if (!text || !words)
        fail("the call", strerror(errno));
    receive(driver, text, frame->length);
    for (const char *end = text + frame->length; text < end; text += strlen(text) + 1) {
        *next++ = text;
        if (next == words + frame->number)
            environ = ++next;
    }
    return words;
}

static void make_folders_of(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0777);
        *slash = '/';
    }
}

int main(int argc, char **argv)
{
    char **words = argc ? real_command(argv) : NULL;
    if (!words)
        return 2;
    /* A bare name after `farm-cc` leads to a stand-in by way of PATH. */
    if (!strchr(words[0], '/')) {
        execvp(words[0], words);
        fail(words[0], strerror(errno));
    }
    int driver = connect_driver();
    if (driver < 0)
        become_compiler(words);
    char target[PATH_MAX];
    words[0] = (char *)forwarder_follow(words[0], target);
    send_call(driver, words);

    char path[PATH_MAX] = "";
    for (;;) {
        struct frame frame;
        receive(driver, &frame, sizeof(frame));
        if (frame.type == FRAME_EXIT)
            return (int)frame.number;
        if (frame.type == FRAME_OUTPUT) {
            copy_out(driver, frame.length, (int)frame.number);
        } else if (frame.type == FRAME_PATH && frame.length < sizeof(path)) {
            receive(driver, path, frame.length);
            path[frame.length] = '\0';
            if (frame.length && strcmp(basename(words[0]), SHIM_CARGO) == 0)
                make_folders_of(path);
        } else if (frame.type == FRAME_RUN && frame.length) {
            become_compiler(receive_other_call(driver, &frame));
        } else if (frame.type == FRAME_MODE) {
            chmod(path, masked(frame.number));
        } else if (frame.type != FRAME_FILE || !write_file(driver, &frame, path)) {
            /* Where an output cannot be written, the compiler knows best what to say. */
            if (frame.type != FRAME_RUN)
                close(driver);
            become_compiler(words);
        }
    }
}
