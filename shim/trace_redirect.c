#include "shim/trace_redirect.h"

#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "shim/compiler_name.h"
#include "shim/protocol.h"
#include "shim/trace_log.h"

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/*
 * A script runs as it is, and the compiler that it starts comes here in its turn. ccache may have a
 * compiler's name too, but only by a symlink.
 */
static bool is_real_compiler(const char *program, const char *standins)
{
    int fd = (int)syscall(SYS_openat, AT_FDCWD, program, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return false;
    char magic[SELFMAG], real[PATH_MAX];
    bool is_binary = read(fd, magic, SELFMAG) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) == 0;
    bool named = trace_path_of(fd, real);
    syscall(SYS_close, fd);
    return is_binary && named && is_compiler_name(basename(real)) && !starts_with(real, standins);
}

/* Any nvcc stands for the toolkit. A gcc outside the system's folders was chosen on purpose. */
static bool means_default(const char *program)
{
    return strcmp(basename(program), "nvcc") == 0 || starts_with(program, "/usr/bin/") ||
           starts_with(program, "/bin/");
}

enum redirect redirect_find(const char *program, char *const *env, char instead[PATH_MAX])
{
    const char *name = basename(program);
    if (program[0] != '/' || !is_compiler_name(name))
        return REDIRECT_NONE;
    const char *driver = trace_value_in(env, SHIM_DRIVER_VARIABLE);
    const char *standins = trace_value_in(env, SHIM_STANDINS_VARIABLE);
    if (!driver || !driver[0] || !standins || !is_real_compiler(program, standins))
        return REDIRECT_NONE;
    snprintf(instead, PATH_MAX, "%s/" SHIM_DEFAULTS_DIR "/%s", standins, name);
    if (means_default(program) && syscall(SYS_faccessat, AT_FDCWD, instead, X_OK) == 0)
        return REDIRECT_STANDIN;
    snprintf(instead, PATH_MAX, "%s/" SHIM_LAUNCHER, standins);
    return REDIRECT_LAUNCHER;
}
