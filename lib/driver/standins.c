#include "lib/driver/standins.h"

#include <errno.h>
#include <fnmatch.h>
#include <unistd.h>

#include "lib/base/digest.h"
#include "lib/base/file.h"
#include "lib/base/path.h"
#include "lib/base/str.h"
#include "lib/compile/command.h"
#include "shim/protocol.h"

enum {
    SHIM_LIMIT = 16 << 20
};

/* These may pose as a compiler, and then call the next one on PATH, which is a stand-in. */
static const char LAUNCHERS[] = "@(ccache|sccache|distcc|icecc)";
static const char *const COMPILER_VARIABLES[] = {"CC", "CXX", "CUDACXX"};

struct maker {
    const char *dir, *seen_dir, *cuda, *seen_cuda;
    struct strbuf shim;
};

static void maker_release(struct maker *maker)
{
    strbuf_release(&maker->shim);
}

static char *real_path(const struct maker *maker, const char *seen)
{
    const char *rest = maker->cuda ? path_within(seen, maker->seen_cuda) : NULL;
    return rest ? path_join(maker->cuda, rest) : xstrdup(seen);
}

static bool is_real_compiler(const char *dir, const char *name)
{
    if (!command_is_compiler(name))
        return false;
    AUTO_FREE char *path = path_join(dir, name);
    AUTO_FREE char *real = realpath(path, NULL);
    return real && access(real, X_OK) == 0 && !dir_exists(real) &&
           fnmatch(LAUNCHERS, path_base(real), FNM_EXTMATCH) != 0;
}

/* A folder's name stands for its targets, so a link that is there already is right. */
static bool link_to(const char *target_dir, const char *dir, const char *name, struct error *err)
{
    AUTO_FREE char *target = path_join(target_dir, name);
    AUTO_FREE char *path = path_join(dir, name);
    return symlink(target, path) == 0 || errno == EEXIST || error_errno(err, "making %s", path);
}

static bool add_standin(const struct maker *maker, const char *seen, const char *bin,
                        const char *name, struct error *err)
{
    AUTO_FREE char *links = path_join(bin, SHIM_REAL_DIR);
    AUTO_FREE char *path = path_join(bin, name);
    AUTO(strbuf) old = {0};
    struct error ignored;
    if (!dir_make(links, err) || !link_to(seen, links, name, err))
        return false;
    return (file_read(path, SHIM_LIMIT, &old, &ignored) && old.length == maker->shim.length &&
            memcmp(old.data, maker->shim.data, old.length) == 0) ||
           file_write(path, maker->shim.data, maker->shim.length, 0755, err);
}

/* Build systems find a toolkit's other programs, headers and libraries by way of its nvcc. */
static bool mirror(const struct maker *maker, const char *seen, const char *dir, struct error *err)
{
    AUTO_FREE char *real = real_path(maker, seen);
    AUTO(strvec) names = {0};
    if (!dir_list(real, &names, err))
        return false;
    for (size_t i = 0; i < names.count; i++)
        if (!command_is_compiler(names.items[i]) && !link_to(seen, dir, names.items[i], err))
            return false;
    return true;
}

static void remove_stale(const char *bin, const struct strvec *compilers)
{
    AUTO_FREE char *links = path_join(bin, SHIM_REAL_DIR);
    AUTO(strvec) names = {0};
    struct error ignored;
    dir_list(links, &names, &ignored);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *path = path_join(bin, names.items[i]);
        if (!strvec_contains(compilers, names.items[i]))
            unlink(path);
    }
}

static void list_compilers(const struct maker *maker, const char *seen, struct strvec *compilers)
{
    AUTO_FREE char *real = real_path(maker, seen);
    AUTO(strvec) names = {0};
    struct error ignored;
    if (seen[0] != '/' || !dir_list(real, &names, &ignored) ||
        strvec_contains(&names, SHIM_REAL_DIR))
        return;
    for (size_t i = 0; i < names.count; i++)
        if (is_real_compiler(real, names.items[i]))
            strvec_push(compilers, names.items[i]);
}

/* Sets `seen_bin` to the stand-ins for one folder's compilers, if it holds any. */
static bool stand_in_for(const struct maker *maker, const char *seen, char **seen_bin,
                         struct error *err)
{
    AUTO(strvec) compilers = {0};
    list_compilers(maker, seen, &compilers);
    if (!compilers.count)
        return true;
    AUTO_FREE char *name = str_format("%.12s/bin", digest_of(seen, strlen(seen)).hex);
    AUTO_FREE char *bin = path_join(maker->dir, name);
    for (size_t i = 0; i < compilers.count; i++)
        if (!add_standin(maker, seen, bin, compilers.items[i], err))
            return false;
    remove_stale(bin, &compilers);
    *seen_bin = path_join(maker->seen_dir, name);

    AUTO_FREE char *home = path_dir(bin);
    AUTO_FREE char *seen_home = path_dir(seen);
    return !strvec_contains(&compilers, "nvcc") ||
           (mirror(maker, seen, bin, err) && mirror(maker, seen_home, home, err));
}

static bool lead_path(const struct maker *maker, struct strvec *env, struct error *err)
{
    AUTO_FREE char *given = xstrdup(env_get(env, "PATH") ?: "/bin:/usr/bin");
    AUTO(strvec) dirs = {0};
    for (char *rest = given, *dir; (dir = strsep(&rest, ":"));) {
        AUTO_FREE char *bin = NULL;
        if (!strvec_contains(&dirs, dir) && !stand_in_for(maker, dir, &bin, err))
            return false;
        if (bin)
            strvec_push(&dirs, bin);
        strvec_push(&dirs, dir);
    }
    AUTO_FREE char *path = strvec_join(&dirs, ":");
    env_set(env, "PATH", path);
    return true;
}

static bool lead_cuda_home(const struct maker *maker, struct strvec *env, struct error *err)
{
    AUTO_FREE char *seen = maker->cuda ? path_join(maker->seen_cuda, "bin") : NULL;
    AUTO_FREE char *bin = NULL;
    if (seen && !stand_in_for(maker, seen, &bin, err))
        return false;
    AUTO_FREE char *home = bin ? path_dir(bin) : NULL;
    if (home)
        env_set(env, "CUDA_HOME", home);
    return true;
}

/* Such a variable is split at white space, and may hold options after the compiler. */
static bool lead_variable(const struct maker *maker, struct strvec *env, const char *variable,
                          struct error *err)
{
    const char *value = env_get(env, variable) ?: "";
    size_t length = strcspn(value, " \t");
    AUTO_FREE char *compiler = xstrndup(value, length);
    AUTO_FREE char *dir = path_dir(compiler);
    AUTO_FREE char *real = real_path(maker, dir);
    AUTO_FREE char *bin = NULL;
    if (strpbrk(maker->seen_dir, " \t\n") || !is_real_compiler(real, path_base(compiler)))
        return true;
    if (!stand_in_for(maker, dir, &bin, err))
        return false;
    AUTO_FREE char *led =
        bin ? str_format("%s/%s%s", bin, path_base(compiler), value + length) : NULL;
    if (led)
        env_set(env, variable, led);
    return true;
}

bool standins_make(const char *dir, const char *seen_dir, const char *cuda, const char *seen_cuda,
                   struct strvec *env, struct error *err)
{
    AUTO(maker) maker = {dir, seen_dir, cuda, seen_cuda};
    AUTO_FREE char *shim = path_beside_program("farm-cc");
    bool ok = file_read(shim, SHIM_LIMIT, &maker.shim, err) && lead_path(&maker, env, err) &&
              lead_cuda_home(&maker, env, err);
    for (size_t i = 0; ok && i < COUNT_OF(COMPILER_VARIABLES); i++)
        ok = lead_variable(&maker, env, COMPILER_VARIABLES[i], err);
    return ok || error_retitle(err, ERROR_SYSTEM, "the compilers' stand-ins cannot be made");
}
