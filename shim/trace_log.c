#include "shim/trace_log.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "shim/protocol.h"
#include "shim/trace_exec.h"
#include "shim/trace_follow.h"

enum {
    MOST_SHORTCUTS = 200 /* ends a loop of symlinks */
};

static char *settings[TRACE_SETTINGS + 1];
static const char *library = "";

char *trace_value_in(char *const *list, const char *name)
{
    size_t length = strlen(name);
    for (char *const *entry = list; entry && *entry; entry++)
        if (strncmp(*entry, name, length) == 0 && (*entry)[length] == '=')
            return *entry + length + 1;
    return NULL;
}

char *trace_variable(const char *name)
{
    return trace_value_in(environ, name);
}

/* Copies, since a program may write its title over the originals. */
static void keep_settings(void)
{
    static const char *const NAMES[TRACE_SETTINGS] = {TRACE_FILE_VARIABLE, TRACE_COMPILER_VARIABLE,
                                                      TRACE_EFFECTS_VARIABLE, SHIM_DRIVER_VARIABLE,
                                                      SHIM_STANDINS_VARIABLE};
    static char texts[TRACE_SETTINGS][PATH_MAX + 32];
    for (size_t i = 0, count = 0; i < TRACE_SETTINGS; i++) {
        const char *value = trace_variable(NAMES[i]);
        if (!value)
            continue;
        snprintf(texts[i], sizeof(texts[i]), "%s=%s", NAMES[i], value);
        settings[count++] = texts[i];
    }
    Dl_info self;
    if (dladdr(settings, &self))
        library = self.dli_fname;
}

char *const *trace_settings(void)
{
    return settings;
}

const char *trace_setting(const char *name)
{
    return trace_variable(name) ?: trace_value_in(settings, name);
}

const char *trace_library(void)
{
    return library;
}

bool trace_is_thorough(void)
{
    return trace_value_in(settings, TRACE_FILE_VARIABLE) &&
           (!trace_value_in(settings, TRACE_COMPILER_VARIABLE) ||
            trace_value_in(settings, TRACE_EFFECTS_VARIABLE));
}

bool trace_means_native(const char *word)
{
    return strstr(word, "arch=native") || strstr(word, "cpu=native") || strstr(word, "tune=native");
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
    const char *file = trace_setting(TRACE_FILE_VARIABLE);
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

bool trace_path_of(int fd, char name[PATH_MAX])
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
            trace_path_of((int)fd, base);
            syscall(SYS_close, fd);
            return path + end + (path[end] == '/');
        }
        if (!end)
            return path;
        while (--end && path[end] != '/')
            continue;
    }
}

static bool is_direct(const char *path)
{
    if (strstr(path, "/.."))
        return false;
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
    long fd = syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof(how));
    return fd >= 0 ? syscall(SYS_close, fd) == 0 : errno == ENOENT;
}

static bool may_be_removed(char *path)
{
    char *slash = strrchr(path, '/');
    *slash = '\0';
    bool writable = syscall(SYS_faccessat, AT_FDCWD, path, W_OK) == 0;
    *slash = '/';
    return writable;
}

/* Takes the first ".." or removable symlink out of an absolute path. False if none is reached. */
static bool shorten(char path[PATH_MAX])
{
    char at[PATH_MAX], target[PATH_MAX];
    size_t length = 0;
    for (const char *rest = path; *(rest += strspn(rest, "/"));) {
        size_t size = strcspn(rest, "/"), parent = length;
        const char *part = rest;
        rest += size;
        if (size == 1 && part[0] == '.')
            continue;
        long got = 0;
        if (size == 2 && part[0] == '.' && part[1] == '.') {
            while (parent && at[--parent] != '/')
                continue;
        } else {
            length += (size_t)snprintf(at + length, PATH_MAX - length, "/%.*s", (int)size, part);
            got = syscall(SYS_readlinkat, AT_FDCWD, at, target, PATH_MAX);
            if (got < 0 && errno == EINVAL)
                continue;
            if (got < 0 || strncmp(at, "/proc/", 6) == 0 || !may_be_removed(at))
                return false;
        }
        parent = got && target[0] == '/' ? 0 : parent;
        int added = snprintf(at + parent, PATH_MAX - parent, "/%.*s%s", (int)got, target, rest);
        return parent + (size_t)added < PATH_MAX && memcpy(path, at, parent + (size_t)added + 1);
    }
    return false;
}

/* The log is read when the build has ended, and by then a symlink or folder on the way may be gone.
 */
static void append_destination(enum trace_kind kind, const char *identity, const char *dir,
                               const char *name)
{
    char path[PATH_MAX];
    if (snprintf(path, sizeof(path), "%s%s%s", dir, dir[0] ? "/" : "", name) >= PATH_MAX ||
        is_direct(path))
        return;
    int steps = 0;
    while (steps < MOST_SHORTCUTS && shorten(path))
        steps++;
    /* A start must not count twice. */
    if (steps)
        append(kind == TRACE_EXEC ? TRACE_FOUND : kind, identity, "", path);
}

static void append_path(enum trace_kind kind, const char *identity, int dir, const char *path,
                        bool follow)
{
    if (!path || !path[0])
        return;
    char base[PATH_MAX] = "";
    if (path[0] != '/' && !trace_path_of(dir, base))
        return;
    if (kind != TRACE_WROTE && trace_is_thorough())
        append_destination(kind, identity, base, path);
    const char *own = trace_setting(TRACE_EFFECTS_VARIABLE);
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
    if (trace_setting(TRACE_EFFECTS_VARIABLE))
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

static int log_library(struct dl_phdr_info *info, size_t size, void *is_first)
{
    static unsigned long long logged; /* under the loader's lock */
    (void)size;
    if (*(bool *)is_first && info->dlpi_adds == logged)
        return 1;
    *(bool *)is_first = false;
    logged = info->dlpi_adds;
    if (strchr(info->dlpi_name, '/'))
        trace_path(TRACE_LIBRARY, AT_FDCWD, info->dlpi_name);
    return 0;
}

void trace_libraries(void)
{
    dl_iterate_phdr(log_library, &(bool){true});
}

__attribute__((constructor)) static void log_start(int argc, char **argv)
{
    keep_settings();
    if (argc >= FOLLOW_WORDS && strcmp(argv[0], FOLLOW_NAME) == 0)
        trace_follow(argv[FOLLOW_WORDS - 1], argv + FOLLOW_WORDS);
    for (int i = trace_is_thorough() ? 1 : argc; i < argc; i++)
        if (trace_means_native(argv[i]))
            trace_name(TRACE_NATIVE, "");

    char self[PATH_MAX] = "";
    if (syscall(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", self, sizeof(self) - 1) > 0)
        trace_name(TRACE_STARTED, self);
    /* Nobody follows a compiler. */
    if (!trace_is_thorough() && program_kind(self) == PROGRAM_RAW)
        trace_name(TRACE_UNSEEN, self);
    trace_libraries();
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
    trace_libraries();
    if (trace_variable(TRACE_COMPILER_VARIABLE))
        log_mapped_files();
}
