/* The list of mounts. Running a process among them is in run.c. */
#include "lib/sandbox/sandbox.h"

#include <glob.h>
#include <sys/stat.h>

#include "lib/base/file.h"
#include "lib/base/mem.h"
#include "lib/base/path.h"
#include "lib/base/str.h"

enum {
    MAX_SYMLINKS = 40
};

/* Patterns. Nothing that may hold a credential belongs here: pip.conf, gitconfig, ssl, shadow. */
static const char *const SYSTEM_PATHS[] = {
    "/usr",
    "/bin",
    "/sbin",
    "/lib*",
    "/etc/alternatives",
    "/etc/debian_version",
    "/etc/group",
    "/etc/ld.so.cache",
    "/etc/ld.so.conf",
    "/etc/ld.so.conf.d",
    "/etc/nsswitch.conf",
    "/etc/os-release",
    "/etc/passwd",
    "/etc/python3*",
};

void sandbox_release(struct sandbox *sandbox)
{
    for (size_t i = 0; i < sandbox->count; i++) {
        free(sandbox->mounts[i].source);
        free(sandbox->mounts[i].path);
    }
    free(sandbox->mounts);
    *sandbox = (struct sandbox){0};
}

void sandbox_add(struct sandbox *sandbox, enum mount_kind kind, const char *source,
                 const char *path)
{
    struct mount mount = {kind, xstrdup(source), xstrdup(path)};
    *ARRAY_PUSH(sandbox->mounts, sandbox->count) = mount;
}

void sandbox_extend(struct sandbox *sandbox, const struct sandbox *more)
{
    for (size_t i = 0; i < more->count; i++)
        sandbox_add(sandbox, more->mounts[i].kind, more->mounts[i].source, more->mounts[i].path);
}

/* Walks `path` from the real folder `from`, showing each symlink. Gives the real path. */
static char *show_the_way(struct sandbox *sandbox, const char *from, const char *path, int *budget)
{
    char *at = xstrdup(path[0] == '/' ? "/" : from);
    AUTO(strvec) parts = {0};
    strvec_split(&parts, path, "/");
    for (size_t i = 0; i < parts.count; i++) {
        if (str_equal(parts.items[i], "."))
            continue;
        AUTO_FREE char *folder = at;
        at = str_equal(parts.items[i], "..") ? path_dir(folder) : path_join(folder, parts.items[i]);
        AUTO_FREE char *target = file_read_link(at);
        if (target && (*budget)-- > 0) {
            sandbox_add(sandbox, MOUNT_SYMLINK, target, at);
            free(at);
            at = show_the_way(sandbox, folder, target, budget);
        }
    }
    return at;
}

void sandbox_show(struct sandbox *sandbox, const char *path)
{
    struct stat st;
    if (lstat(path, &st) != 0)
        return;
    int budget = MAX_SYMLINKS;
    AUTO_FREE char *target = file_read_link(path);
    AUTO_FREE char *way = target ? path_dir(path) : xstrdup(path);
    AUTO_FREE char *real = show_the_way(sandbox, "/", way, &budget);
    if (target) {
        AUTO_FREE char *link = path_join(real, path_base(path));
        sandbox_add(sandbox, MOUNT_SYMLINK, target, link);
    } else {
        sandbox_add(sandbox, MOUNT_READ, real, real);
    }
}

void sandbox_show_system(struct sandbox *sandbox)
{
    for (size_t i = 0; i < COUNT_OF(SYSTEM_PATHS); i++) {
        glob_t found = {0};
        if (glob(SYSTEM_PATHS[i], 0, NULL, &found) == 0)
            for (size_t j = 0; j < found.gl_pathc; j++)
                sandbox_show(sandbox, found.gl_pathv[j]);
        globfree(&found);
    }
}
