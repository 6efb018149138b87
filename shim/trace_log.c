#include "shim/trace_log.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

char *trace_variable(const char *name)
{
    size_t length = strlen(name);
    for (char **entry = environ; entry && *entry; entry++)
        if (strncmp(*entry, name, length) == 0 && (*entry)[length] == '=')
            return *entry + length + 1;
    return NULL;
}

/* A log with a gap would make a key that is too weak, so a process that cannot log must not go on.
 */
static _Noreturn void give_up(void)
{
    static const char message[] = "farm-trace: error: cannot write the trace; is the disk full?\n";
    syscall(SYS_write, STDERR_FILENO, message, sizeof(message) - 1);
    _exit(70);
}

static void append(enum trace_kind kind, const char *identity, const char *dir, const char *name)
{
    const char *file = trace_variable(TRACE_FILE_VARIABLE);
    if (!file)
        return;
    long fd = syscall(SYS_openat, AT_FDCWD, file, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644);
    if (fd < 0 && errno == ENOENT)
        return; /* a daemon that has outlived the build */

    char record[2 * PATH_MAX + 128];
    int length = snprintf(record, sizeof(record), "%c%s %s%s%.*s", kind, identity, dir,
                          dir[0] && dir[1] && name[0] ? "/" : "", PATH_MAX, name);
    if (fd < 0 || syscall(SYS_write, fd, record, length + 1) != length + 1)
        give_up();
    syscall(SYS_close, fd);
}

static bool name_of(int fd, char name[PATH_MAX])
{
    char link[32] = "/proc/self/cwd";
    if (fd != AT_FDCWD)
        snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
    long length = syscall(SYS_readlinkat, AT_FDCWD, link, name, PATH_MAX - 1);
    name[length < 0 ? 0 : length] = '\0';
    return length >= 0;
}

/* Sets `base` to where the longest part of `path` that exists leads, and gives the rest. */
static const char *resolve(int dir, const char *path, bool follow, char base[PATH_MAX])
{
    size_t end = strnlen(path, PATH_MAX - 1);
    for (;; follow = true) {
        memcpy(base, path, end);
        base[end] = '\0';
        long fd = follow ? syscall(SYS_openat, dir, end ? base : ".", O_PATH | O_CLOEXEC) : -1;
        if (fd >= 0) {
            name_of((int)fd, base);
            syscall(SYS_close, fd);
            return path + end + (path[end] == '/');
        }
        if (!end)
            return path;
        while (--end && path[end] != '/')
            continue;
    }
}

static void append_path(enum trace_kind kind, const char *identity, int dir, const char *path,
                        bool follow)
{
    if (!path || !path[0])
        return;
    char base[PATH_MAX] = "";
    if (path[0] != '/' && !name_of(dir, base))
        return;
    const char *own = trace_variable(TRACE_EFFECTS_VARIABLE);
    if (own && strncmp(base[0] ? base : path, own, strlen(own)) == 0)
        path = resolve(dir, path, follow, base);
    append(kind, identity, base, path);
}

void trace_name(enum trace_kind kind, const char *name)
{
    int saved = errno;
    append(kind, "", "", name);
    errno = saved;
}

void trace_path(enum trace_kind kind, int dir, const char *path)
{
    int saved = errno;
    append_path(kind, "", dir, path, true);
    errno = saved;
}

void trace_effect(int dir, const char *path)
{
    int saved = errno;
    if (trace_variable(TRACE_EFFECTS_VARIABLE))
        append_path(TRACE_WROTE, "", dir, path, false);
    errno = saved;
}

void trace_look(int dir, const char *path, bool found)
{
    if (found)
        trace_path(TRACE_FOUND, dir, path);
    else if (errno != EFAULT)
        trace_path(errno == ENOENT ? TRACE_MISSED : TRACE_LOOKED, dir, path);
}

void trace_open(int dir, const char *path, int flags, int fd)
{
    int saved = errno;
    bool writes = (flags & O_ACCMODE) != O_RDONLY;
    bool reads = (flags & O_ACCMODE) != O_WRONLY || (flags & O_APPEND);
    struct stat st;
    if (fd >= 0 && reads && syscall(SYS_fstat, fd, &st) == 0 && S_ISREG(st.st_mode) &&
        (!writes || st.st_size > 0)) {
        char identity[112];
        snprintf(identity, sizeof(identity), TRACE_IDENTITY_FORMAT, TRACE_IDENTITY(st));
        append_path(TRACE_READ, identity, dir, path, true);
    } else if (!writes) {
        trace_look(dir, path, fd >= 0);
    }
    if (writes)
        append_path(TRACE_WROTE, "", dir, path, true);
    errno = saved;
}

static bool try_program(const char *path)
{
    bool found = syscall(SYS_faccessat, AT_FDCWD, path, X_OK) == 0;
    if (found)
        trace_path(TRACE_EXEC, AT_FDCWD, path);
    else
        trace_look(AT_FDCWD, path, false);
    return found;
}

void trace_exec(const char *program, bool search)
{
    const char *dirs = trace_variable("PATH");
    if (!search || strchr(program, '/')) {
        try_program(program);
        return;
    }
    for (dirs = dirs ? dirs : "/bin:/usr/bin";; dirs++) {
        int length = (int)strcspn(dirs, ":");
        char path[PATH_MAX];
        snprintf(path, sizeof(path), "%.*s%s%s", length, dirs, length ? "/" : "", program);
        dirs += length;
        if (try_program(path) || !*dirs)
            return;
    }
}

static int log_library(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size, (void)context;
    if (strchr(info->dlpi_name, '/'))
        trace_path(TRACE_LIBRARY, AT_FDCWD, info->dlpi_name);
    return 0;
}

__attribute__((constructor)) static void log_start(int argc, char **argv)
{
    for (int i = trace_variable(TRACE_EFFECTS_VARIABLE) ? 1 : argc; i < argc; i++)
        if (strstr(argv[i], "arch=native") || strstr(argv[i], "cpu=native") ||
            strstr(argv[i], "tune=native"))
            trace_name(TRACE_NATIVE, "");

    char self[PATH_MAX] = "";
    if (syscall(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", self, sizeof(self) - 1) > 0)
        trace_name(TRACE_STARTED, self);
    dl_iterate_phdr(log_library, NULL);
}

/* libc opens locales and message catalogues where no hook sees it, but it leaves them mapped. */
static void log_mapped_files(void)
{
    long fd = syscall(SYS_openat, AT_FDCWD, "/proc/self/maps", O_RDONLY | O_CLOEXEC);
    FILE *maps = fd < 0 ? NULL : fdopen((int)fd, "r");
    if (!maps)
        return;
    for (char line[PATH_MAX + 128]; fgets(line, sizeof(line), maps);) {
        line[strcspn(line, "\n")] = '\0';
        const char *path = strchr(line, '/');
        if (path && (strstr(path, "/locale") || strstr(path, "/gconv/")))
            trace_name(TRACE_FOUND, path);
    }
    fclose(maps);
}

__attribute__((destructor)) static void log_end(void)
{
    if (!trace_variable(TRACE_COMPILER_VARIABLE))
        return;
    dl_iterate_phdr(log_library, NULL);
    log_mapped_files();
}
