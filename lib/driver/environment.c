#include "lib/driver/environment.h"

#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/machine.h"
#include "lib/base/mem.h"
#include "lib/base/path.h"
#include "lib/base/str.h"
#include "lib/driver/cross.h"
#include "lib/driver/cross_python.h"
#include "lib/driver/depot.h"
#include "lib/driver/helpers.h"
#include "lib/driver/installer.h"
#include "lib/driver/requirement.h"

enum {
    LAYOUT_VERSION = 2
};

/* Its name sorts first, so it runs before any package is imported. */
static const char pth_name[] = "site/00-wheelfarm.pth";
static const char pth_text[] =
    "import sys; sys.path[:] = ['" SEEN_SITE "' if p.startswith('" SEEN_ENV "/')"
    " and p.endswith('/site-packages') else p for p in sys.path]\n";

void environment_mount(const char *dir, struct sandbox *sandbox)
{
    AUTO_FREE char *site = path_join(dir, "site");
    sandbox_add(sandbox, MOUNT_READ, dir, SEEN_ENV);
    sandbox_add(sandbox, MOUNT_READ, site, SEEN_SITE);
}

/* A symlink stays behind, for the tools that ask sysconfig where the packages are. */
static bool move_packages(const char *dir, struct error *err)
{
    AUTO_FREE char *lib = path_join(dir, "lib");
    AUTO(strvec) names = {0};
    if (!dir_list(lib, &names, err))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *packages = str_format("%s/%s/site-packages", lib, names.items[i]);
        AUTO_FREE char *site = path_join(dir, "site");
        AUTO_FREE char *pth = path_join(dir, pth_name);
        if (!dir_exists(packages))
            continue;
        if (rename(packages, site) != 0 || symlink("../../site", packages) != 0)
            return error_errno(err, "moving %s", packages);
        return file_write(pth, pth_text, strlen(pth_text), 0644, err);
    }
    return error_set(err, ERROR_SYSTEM, "%s has no site-packages", dir);
}

/* It runs the packages' code, so it gets a sandbox, and may write nothing. */
static bool list_imports(const struct build_job *job, const char *dir, struct strbuf *files,
                         struct error *err)
{
    bool sandboxed = job->options->sandboxed;
    AUTO(sandbox) sandbox = {0};
    sandbox_extend(&sandbox, &job->host.mounts);
    environment_mount(dir, &sandbox);
    sandbox_add(&sandbox, MOUNT_READ, job->helpers, SEEN_HELPERS);

    AUTO(strvec) env = {0};
    STRVEC_PUSH(&env, "PATH=/usr/bin:/bin", "LC_ALL=C.UTF-8");
    AUTO(process) python = {.env = &env, .cwd = "/", .cancel = job->options->cancel};
    strvec_pushf(&python.argv, "%s/bin/python", sandboxed ? SEEN_ENV : dir);
    strvec_push(&python.argv, "-IB");
    strvec_pushf(&python.argv, "%s/bytecode.py", sandboxed ? SEEN_HELPERS : job->helpers);
    strvec_push(&python.argv, "list");
    strvec_take(&python.argv, sandboxed ? xstrdup(SEEN_SITE) : path_join(dir, "site"));
    if (!sandbox_run(sandboxed ? &sandbox : NULL, &python, err))
        return false;
    strbuf_add(files, strbuf_str(&python.out), python.out.length);
    return true;
}

/* Builds cannot write bytecode, and without it each of them would compile torch's sources anew. */
static bool compile_bytecode(const struct build_job *job, const char *dir, struct error *err)
{
    AUTO(strbuf) files = {0};
    if (!list_imports(job, dir, &files, err))
        return false;
    AUTO(process) python = {.input = &files, .cwd = "/", .cancel = job->options->cancel};
    AUTO_FREE char *script = path_join(job->helpers, "bytecode.py");
    AUTO_FREE char *site = path_join(dir, "site");
    STRVEC_PUSH(&python.argv, job->interpreter.executable, "-ISB", script, "compile", site);
    if (!process_run(&python, err))
        return false;
    if (python.status != 0)
        log_warning("no bytecode for %s: %s", dir, strbuf_str(&python.err));
    return true;
}

/* A Python under qemu could not start them if they were of its own type. */
static bool keep_tools_native(const struct build_job *job, const char *resolved, const char *dir,
                              struct error *err)
{
    static const char *const tools[] = {"cmake", "ninja", "patchelf", NULL};
    AUTO_FREE char *pins = requirements_select(resolved, tools);
    return installer_force(job->spec, dir, pins, machine_cpu(), NULL, job->options->cancel, err);
}

static bool install(const struct build_job *job, const void *resolved, const char *dir,
                    struct error *err)
{
    struct farm *farm = job->options->farm;
    farm->report(farm, "notice", json_pack("{ss}", "text", "installing Python packages"));
    return installer_install(job->spec, job->interpreter.executable, resolved, dir,
                             job->options->cancel, err) &&
           (!is_cross(job) ||
            (keep_tools_native(job, resolved, dir, err) && cross_python_move_in(dir, err))) &&
           move_packages(dir, err) && compile_bytecode(job, dir, err);
}

/*
 * A pin has the hashes of all its release's files, and the index says which is for this machine.
 * So what an untrusted build installs serves only untrusted builds with the same indexes.
 */
static char *describe_origin(const struct spec *spec)
{
    if (!spec->untrusted)
        return xstrdup("");
    AUTO_JSON *indexes =
        json_pack("[s?s?o]", spec->index, spec->torch_index, json_strings(&spec->extra_indexes));
    return json_canonical(indexes);
}

char *environment_resolve(const struct build_job *job, const char *torch,
                          const struct strvec *requirements, struct error *err)
{
    struct spec spec = *job->spec;
    spec.torch = (char *)torch;
    return installer_resolve(&spec, job->interpreter.executable, requirements, job->scratch,
                             job->options->cancel, err);
}

char *environment_get(const struct build_job *job, const char *resolved, struct error *err)
{
    AUTO_FREE char *origin = describe_origin(job->spec);
    AUTO_FREE char *identity =
        str_format("%s%d\n%s\n%s\n%s", origin, LAYOUT_VERSION, job->interpreter.executable,
                   job->interpreter.release, resolved);
    return depot_get(job, "environments", identity, install, resolved, err);
}
