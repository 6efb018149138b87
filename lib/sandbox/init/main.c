/*
 * farm-init: process 1 of every sandbox. It starts the command, reaps orphans, and reports how the
 * command ended. It is linked statically, since a sandbox need not hold a libc.
 *
 * bubblewrap alone cannot do this. With its own process 1, the command's CPU time and memory are
 * never collected. With the command as process 1, signals such as SIGABRT do not end it, and the
 * peak includes the memory of whoever started bubblewrap. Either way, a signal looks like a status
 * of 128 + N, and PWD is added to the variables.
 *
 * `farm-init OOM_SCORE CGROUP PROGRAM ARGUMENT...` runs outside, and becomes bubblewrap once it is
 * expendable.
 */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/sandbox/init/confine.h"
#include "lib/sandbox/init/launch.h"

static _Noreturn void fail(struct launch *launch, enum launch_state state)
{
    launch->problem = errno;
    launch->state = state;
    _exit(1);
}

static char **take_strings(struct launch *launch, char **cursor, size_t count)
{
    char **list = calloc(count + 1, sizeof(*list));
    if (!list)
        fail(launch, LAUNCH_NO_PROGRAM);
    for (size_t i = 0; i < count; i++) {
        list[i] = *cursor;
        *cursor += strlen(*cursor) + 1;
    }
    return list;
}

static _Noreturn void become_command(struct launch *launch)
{
    char *cursor = (char *)(launch + 1);
    if (chdir(cursor) != 0)
        fail(launch, LAUNCH_NO_FOLDER);
    cursor += strlen(cursor) + 1;
    char **arguments = take_strings(launch, &cursor, launch->argument_count);
    char **variables = take_strings(launch, &cursor, launch->variable_count);
    close(LAUNCH_FD);
    setsid();
    environ = variables;
    /* execvp() would hand a program of another CPU type to the shell. */
    if (arguments[0])
        (strchr(arguments[0], '/') ? execv : execvp)(arguments[0], arguments);
    fail(launch, LAUNCH_NO_PROGRAM);
}

static void report(struct launch *launch, int wait_status)
{
    struct rusage usage;
    getrusage(RUSAGE_CHILDREN, &usage);
    launch->wait_status = wait_status;
    launch->cpu_ms = (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000 +
                     (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1000;
    launch->peak_bytes = (uint64_t)usage.ru_maxrss * 1024;
    if (launch->state == LAUNCH_RUNNING)
        launch->state = LAUNCH_ENDED;
}

static bool write_text(const char *path, const char *text)
{
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    return fd >= 0 && write(fd, text, strlen(text)) >= 0;
}

/* Between fork and exec, where posix_spawn() lets the caller do neither. */
static int become_expendable(const char *score, const char *cgroup, char **command)
{
    write_text("/proc/self/oom_score_adj", score); /* only advice, so it may fail */
    if (cgroup[0] && !write_text(cgroup, "0")) {
        perror(cgroup);
        return 2;
    }
    execv(command[0], command);
    perror(command[0]);
    return 2;
}

int main(int argc, char **argv)
{
    if (argc > 3)
        return become_expendable(argv[1], argv[2], argv + 3);
    struct stat st;
    if (getpid() != 1 || fstat(LAUNCH_FD, &st) != 0)
        return 2;
    struct launch *launch =
        mmap(NULL, (size_t)st.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, LAUNCH_FD, 0);
    if (launch == MAP_FAILED)
        return 2;
    prctl(PR_SET_DUMPABLE, 0); /* keeps the command away from the report */
    fcntl(LAUNCH_FD, F_SETLK, &(struct flock){.l_type = F_WRLCK});

    /* A caller that died before --die-with-parent took hold has left nobody to read the output. */
    struct pollfd output = {.fd = STDOUT_FILENO};
    if (poll(&output, 1, 0) > 0)
        return 2;

    if (!confine(launch->max_processes))
        fail(launch, LAUNCH_NOT_CONFINED);
    launch->state = LAUNCH_RUNNING;
    pid_t command = fork();
    if (command < 0)
        fail(launch, LAUNCH_NO_PROGRAM);
    if (command == 0)
        become_command(launch);

    int status = 0;
    for (pid_t ended; (ended = wait(&status)) != command;)
        if (ended < 0 && errno != EINTR)
            return 2;
    report(launch, status);
    return 0; /* the kernel now kills whatever is left in the sandbox */
}
