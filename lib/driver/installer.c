#include "lib/driver/installer.h"

#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/mem.h"
#include "lib/base/path.h"
#include "lib/base/process.h"
#include "lib/base/str.h"
#include "lib/driver/requirement.h"
#include "lib/recipe/combination.h"
#include "lib/recipe/indexes.h"
#include "lib/recipe/url.h"

/* Of uv's own variables, those that say where and how to fetch, and not what. */
static const char *const kept_variables[] = {
    "UV_CACHE_DIR=",        "UV_CONCURRENT_",        "UV_HTTP_",
    "UV_INSECURE_HOST=",    "UV_OFFLINE=",           "UV_PYTHON_INSTALL_",
    "UV_PYTHON_DOWNLOADS=", "UV_PYTHON_PREFERENCE=",
};

struct installer {
    struct process process;
    struct strvec env;
    struct strbuf input;
};

static void installer_release(struct installer *uv)
{
    process_release(&uv->process);
    strvec_release(&uv->env);
    strbuf_release(&uv->input);
}

static bool is_kept(const char *variable)
{
    for (size_t i = 0; i < COUNT_OF(kept_variables); i++)
        if (str_starts(variable, kept_variables[i]))
            return true;
    return !str_starts(variable, "UV_") && !str_starts(variable, "PYTHON");
}

char *installer_find_program(const char *name)
{
    AUTO_FREE char *beside = path_beside_program(name);
    return access(beside, X_OK) == 0 ? MOVE(beside) : path_search(name, getenv("PATH"));
}

static bool installer_init(struct installer *uv, struct cancel *cancel, struct error *err)
{
    char *program = installer_find_program("uv");
    if (!program) {
        error_set(err, ERROR_SYSTEM, "uv is not installed on the worker");
        return error_hint(err, "put uv on its PATH, or build in your own environment with --like");
    }
    strvec_take(&uv->process.argv, program);
    STRVEC_PUSH(&uv->process.argv, "--no-config", "--no-progress", "--color=never");

    for (char **variable = environ; *variable; variable++)
        if (is_kept(*variable))
            strvec_push(&uv->env, *variable);
    env_set(&uv->env, "UV_SYSTEM_CERTS", "1");
    env_set(&uv->env, "UV_NO_WRAP", "1");
    uv->process.env = &uv->env;
    uv->process.input = &uv->input;
    uv->process.cwd = "/";
    uv->process.cancel = cancel;
    return true;
}

/* A spec holds no credentials, so they come from the worker's own settings. */
static char *authorized(const char *url)
{
    AUTO(indexes) own = {0};
    struct error ignored;
    return indexes_load(&own, &ignored) ? indexes_authorize(&own, url) : xstrdup(url);
}

static void use_indexes(struct installer *uv, const struct spec *spec)
{
    AUTO(strvec) first = {0};
    if (spec->torch_index) {
        strvec_take(&first, authorized(spec->torch_index));
        /* A torch index also holds old copies of other packages, which must not hide the rest. */
        env_set(&uv->env, "UV_INDEX_STRATEGY", "unsafe-first-match");
    }
    for (size_t i = 0; i < spec->extra_indexes.count; i++)
        strvec_take(&first, authorized(spec->extra_indexes.items[i]));
    AUTO_FREE char *list = strvec_join(&first, " ");
    env_set(&uv->env, "UV_INDEX", first.count ? list : NULL);
    AUTO_FREE char *index = authorized(spec->index);
    env_set(&uv->env, "UV_DEFAULT_INDEX", index);
}

/* uv's lines as one, without their labels, and without hints about options that only we set. */
static void restate_cause(struct error *err)
{
    AUTO(strvec) lines = {0};
    AUTO(strvec) parts = {0};
    strvec_split(&lines, err->cause, "\n");
    for (size_t i = 0; i < lines.count; i++) {
        const char *line = str_trim(lines.items[i]);
        if (str_starts(line, "error: "))
            strvec_release(&parts); /* those were warnings */
        if (str_starts(line, "error: ") || str_starts(line, "cause: "))
            strvec_push(&parts, strchr(line, ' ') + 1);
        else if (!str_starts(line, "hint: "))
            strvec_push(&parts, line);
    }
    AUTO_FREE char *cause = strvec_join(&parts, ": ");
    error_cause(err, "%s", cause);
}

/* uv's message becomes the cause, and says whose fault it is. */
static bool installer_run(struct installer *uv, const char *title, struct error *err)
{
    if (process_check(&uv->process, err))
        return true;
    if (err->kind == ERROR_CANCELLED || !uv->process.status)
        return false;
    const char *said = strbuf_str(&uv->process.err);
    snprintf(err->message, sizeof(err->message), "%s", title);
    restate_cause(err);
    url_scrub(err->cause);
    if (strstr(said, "401 Unauthorized") || strstr(said, "lack of valid authentication")) {
        err->kind = ERROR_INVALID;
        error_cause(err, "an index has refused the worker: %s", err->cause);
        return error_hint(err, "your own credentials never reach a worker: give it some for that "
                               "index, in its ~/.netrc or uv settings");
    }
    if (strstr(said, "no usable wheels") || strstr(said, "building from source is disabled")) {
        err->kind = ERROR_INVALID;
        return error_hint(err, "a build requirement has no wheel, and its own build would run "
                               "outside the sandbox: put a wheel on an index, or use --like");
    }
    if (strstr(said, "No solution found") || strstr(said, "Couldn't parse requirement")) {
        err->kind = ERROR_INVALID;
        return error_hint(err, "check --python, --torch, the build requirements and the index");
    }
    return error_hint(err, "check that the worker can reach the index; --like needs no network");
}

static char *find_installed(const char *request, struct cancel *cancel, struct error *err)
{
    AUTO(installer) uv = {0};
    if (!installer_init(&uv, cancel, err))
        return NULL;
    STRVEC_PUSH(&uv.process.argv, "python", "find", "--system", "--no-project", "--", request);
    if (!installer_run(&uv, "no such Python", err))
        return NULL;
    AUTO_FREE char *answer = strbuf_detach(&uv.process.out);
    return xstrdup(str_trim(answer));
}

char *installer_find_python(const char *version, struct cancel *cancel, struct error *err)
{
    char *found = version ? NULL : path_search("python3", getenv("PATH"));
    const char *request = version ? version : "3";
    if (found || (found = find_installed(request, cancel, err)))
        return found;

    AUTO(installer) uv = {0};
    if (!installer_init(&uv, cancel, err))
        return NULL;
    STRVEC_PUSH(&uv.process.argv, "python", "install", "--no-bin", "--", request);
    AUTO_FREE char *title = str_format("Python %s is not installed, and uv cannot get it", request);
    if (installer_run(&uv, title, err))
        return find_installed(request, cancel, err);
    if (err->kind != ERROR_CANCELLED) {
        err->kind = ERROR_INVALID;
        error_hint(err, "install it, on the worker's PATH, or choose another with --python");
    }
    return NULL;
}

static bool start_compile(struct installer *uv, const struct spec *spec, const char *python,
                          struct cancel *cancel, struct error *err)
{
    if (!installer_init(uv, cancel, err))
        return false;
    STRVEC_PUSH(&uv->process.argv, "pip", "compile", "-", "--python", python, "--no-build",
                "--no-header", "--no-annotate");
    if (spec->refresh)
        strvec_push(&uv->process.argv, "--refresh");
    return true;
}

/* The requirement for exactly the torch that the torch index has, so that no other can serve. */
static char *pin_torch(const struct spec *spec, const char *python, const char *wanted,
                       struct cancel *cancel, struct error *err)
{
    AUTO(installer) uv = {0};
    if (!start_compile(&uv, spec, python, cancel, err))
        return NULL;
    strvec_push(&uv.process.argv, "--no-deps");
    if (str_equal(spec->torch, TORCH_NIGHTLY))
        strvec_push(&uv.process.argv, "--prerelease=allow");
    strbuf_add_str(&uv.input, wanted);
    AUTO_FREE char *index = authorized(spec->torch_index);
    env_set(&uv.env, "UV_DEFAULT_INDEX", index);
    AUTO_FREE char *title = str_format("cannot get %s from the torch index", wanted);
    return installer_run(&uv, title, err) ? strbuf_detach(&uv.process.out) : NULL;
}

char *installer_torch_variant(const struct spec *spec)
{
    if (!spec->torch || !spec->torch_index || !spec->cuda || strchr(spec->torch, '+') ||
        str_equal(spec->torch, TORCH_NIGHTLY))
        return NULL;
    int major = (int)strcspn(spec->cuda, ".");
    return str_format("cu%.*s%s", major, spec->cuda, spec->cuda + major + !!spec->cuda[major]);
}

/* One index may hold a release for several CUDAs, and uv would take the one that sorts last. */
static char *choose_torch(const struct spec *spec, const char *python, struct cancel *cancel,
                          struct error *err)
{
    AUTO_FREE char *wanted = str_equal(spec->torch, TORCH_NIGHTLY)
                                 ? xstrdup("torch")
                                 : str_format("torch==%s", spec->torch);
    AUTO_FREE char *variant = installer_torch_variant(spec);
    AUTO_FREE char *exact = variant ? str_format("%s+%s", wanted, variant) : NULL;
    if (!requirement_check(exact ?: wanted, err))
        return NULL;
    if (!spec->torch_index)
        return MOVE(wanted);
    char *pin = exact ? pin_torch(spec, python, exact, cancel, err) : NULL;
    if (pin || (exact && err->kind != ERROR_INVALID))
        return pin;
    return pin_torch(spec, python, wanted, cancel, err);
}

static bool override_torch(struct installer *uv, const struct spec *spec, const char *python,
                           const char *scratch, struct error *err)
{
    AUTO_FREE char *pin = choose_torch(spec, python, uv->process.cancel, err);
    AUTO_FREE char *path = path_join(scratch, "overrides.txt");
    if (!pin || !file_write(path, pin, strlen(pin), 0644, err))
        return false;
    /* uv splits this option's value at spaces, which the folder's name may hold. */
    uv->process.cwd = scratch;
    STRVEC_PUSH(&uv->process.argv, "--overrides", path_base(path));
    strbuf_addf(&uv->input, "%s\n", pin);
    return true;
}

char *installer_resolve(const struct spec *spec, const char *python,
                        const struct strvec *requirements, const char *scratch,
                        struct cancel *cancel, struct error *err)
{
    AUTO(installer) uv = {0};
    if (!start_compile(&uv, spec, python, cancel, err))
        return NULL;
    strvec_push(&uv.process.argv, "--generate-hashes");
    use_indexes(&uv, spec);
    for (size_t i = 0; i < requirements->count; i++) {
        if (!requirement_check(requirements->items[i], err))
            return NULL;
        strbuf_addf(&uv.input, "%s\n", requirements->items[i]);
    }
    if (spec->torch && !override_torch(&uv, spec, python, scratch, err))
        return NULL;
    if (installer_run(&uv, "the build requirements cannot be resolved", err))
        return strbuf_detach(&uv.process.out);
    bool special = spec->torch && (strchr(spec->torch, '+') || strstr(spec->torch, "dev"));
    if (special && !spec->torch_index && err->kind == ERROR_INVALID &&
        strstr(err->cause, "torch=="))
        error_hint(err, "such a torch has an index of its own: name it with --torch-index");
    return NULL;
}

static bool start_install(struct installer *uv, const struct spec *spec, const char *python,
                          const char *resolved, struct cancel *cancel, struct error *err)
{
    if (!installer_init(uv, cancel, err))
        return false;
    STRVEC_PUSH(&uv->process.argv, "pip", "install", "--requirements", "-", "--python", python,
                "--no-build", "--no-deps", "--require-hashes");
    use_indexes(uv, spec);
    strbuf_add_str(&uv->input, resolved);
    return true;
}

bool installer_install(const struct spec *spec, const char *python, const char *resolved,
                       const char *dir, struct cancel *cancel, struct error *err)
{
    AUTO(installer) venv = {0};
    AUTO(installer) pip = {0};
    if (!installer_init(&venv, cancel, err) ||
        !start_install(&pip, spec, dir, resolved, cancel, err))
        return false;
    STRVEC_PUSH(&venv.process.argv, "venv", "--relocatable", "--no-project", "--python", python,
                dir);
    return installer_run(&venv, "cannot make a Python environment", err) &&
           installer_run(&pip, "the build requirements cannot be installed", err);
}

bool installer_unpack(const struct spec *spec, const char *python, const char *resolved,
                      const char *dir, struct cancel *cancel, struct error *err)
{
    AUTO(installer) pip = {0};
    if (!start_install(&pip, spec, python, resolved, cancel, err))
        return false;
    STRVEC_PUSH(&pip.process.argv, "--target", dir);
    return installer_run(&pip, "the wheels cannot be installed", err);
}

bool installer_force(const struct spec *spec, const char *python, const char *resolved,
                     const char *cpu, const char *dir, struct cancel *cancel, struct error *err)
{
    AUTO(installer) pip = {0};
    if (!start_install(&pip, spec, python, resolved, cancel, err))
        return false;
    strvec_push(&pip.process.argv, "--reinstall");
    strvec_pushf(&pip.process.argv, "--python-platform=%s-manylinux_2_28", cpu);
    if (dir)
        STRVEC_PUSH(&pip.process.argv, "--target", dir);
    AUTO_FREE char *title = str_format("the tools cannot be installed for %s", cpu);
    return !resolved[0] || installer_run(&pip, title, err);
}
