#include "lib/driver/host.h"

#include "lib/base/file.h"
#include "lib/base/mem.h"
#include "lib/base/path.h"
#include "lib/base/str.h"
#include "shim/forwarder.h"

enum {
    MAX_LINKS = 40
};

static const char *const compiler_names[] = {"cc", "c++", "gcc", "g++", "clang", "clang++"};
static const char *const system_path[] = {"/usr/local/bin", "/usr/bin", "/bin"};

/* Paths that must lead, in the sandbox, where they lead here. */
struct wanted {
    struct strvec targets; /* real paths */
    struct strvec links;   /* the symlinks on the way to them */
};

static void wanted_release(struct wanted *wanted)
{
    strvec_release(&wanted->targets);
    strvec_release(&wanted->links);
}

/* Notes each symlink that an absolute path passes, by a path that passes through none. */
static void want_links(struct wanted *wanted, const char *path, int *budget)
{
    AUTO(strvec) parts = {0};
    AUTO(strbuf) walked = {0};
    strvec_split(&parts, path, "/");
    for (size_t i = 0; i < parts.count; i++) {
        AUTO_FREE char *dir = realpath(walked.length ? walked.data : "/", NULL);
        strbuf_addf(&walked, "/%s", parts.items[i]);
        AUTO_FREE char *target = file_read_link(walked.data);
        if (!dir || !target || --*budget < 0)
            continue;
        strvec_take(&wanted->links, path_join(dir, parts.items[i]));
        AUTO_FREE char *next = path_join(dir, target);
        want_links(wanted, next, budget);
    }
}

static void want(struct wanted *wanted, const char *path)
{
    AUTO_FREE char *real = realpath(path, NULL);
    if (!real || str_equal(real, "/") || str_equal(real, "/tmp"))
        return;
    strvec_push(&wanted->targets, real);
    want_links(wanted, path, &(int){MAX_LINKS});
}

static void show_each(struct sandbox *mounts, const struct strvec *paths)
{
    for (size_t i = 0; i < paths->count; i++) {
        bool shown = false;
        for (size_t j = 0; j < mounts->count && !shown; j++)
            shown = path_within(paths->items[i], mounts->mounts[j].path) != NULL;
        if (!shown)
            sandbox_show(mounts, paths->items[i]);
    }
}

static void add_to_path(struct host *host, const char *dir)
{
    if (!strvec_contains(&host->path, dir))
        strvec_push(&host->path, dir);
}

char *host_find_compiler(const char *name)
{
    AUTO(strvec) dirs = {0};
    const char *search_path = getenv("PATH");
    strvec_split(&dirs, search_path ? search_path : "", ":");
    for (size_t i = 0; i < dirs.count; i++) {
        AUTO_FREE char *path = dirs.items[i][0] == '/' ? path_search(name, dirs.items[i]) : NULL;
        AUTO_FREE char *real = path ? realpath(path, NULL) : NULL;
        if (real && !str_ends(real, "ccache"))
            return MOVE(path);
    }
    return NULL;
}

static void want_prefix(struct wanted *wanted, const char *program, const char *private)
{
    char buffer[PATH_MAX];
    const char *target = forwarder_follow(program, buffer);
    AUTO_FREE char *real = realpath(target, NULL);
    if (!real)
        return;
    AUTO_FREE char *bin = path_dir(real);
    AUTO_FREE char *prefix = path_dir(bin);
    const char *home = getenv("HOME");
    bool too_wide = path_within(private, prefix) || (home && path_within(home, prefix));
    want(wanted, too_wide ? real : prefix);
    want(wanted, target);
    want(wanted, program);
}

static void add_compilers(struct host *host, struct wanted *wanted, const char *private)
{
    for (size_t i = 0; i < COUNT_OF(compiler_names); i++) {
        AUTO_FREE char *program = host_find_compiler(compiler_names[i]);
        AUTO_FREE char *dir = program ? path_dir(program) : NULL;
        bool usual = false;
        for (size_t j = 0; j < COUNT_OF(system_path); j++)
            usual |= str_equal(dir, system_path[j]);
        if (program)
            want_prefix(wanted, program, private);
        if (program && !usual)
            add_to_path(host, dir);
    }
}

static void add_cross(struct host *host, struct wanted *wanted, const char *private)
{
    const struct cross *cross = &host->cross;
    if (!cross->python)
        return;
    want_prefix(wanted, cross->compiler, private);
    want_prefix(wanted, cross->qemu, private);
    want(wanted, cross->sysroot);
    sandbox_add(&host->mounts, MOUNT_READ, cross->python, SEEN_PYTHON);
}

static void name_compilers(struct host *host)
{
    AUTO_FREE char *search_path = strvec_join(&host->path, ":");
    for (size_t i = 0; i < COUNT_OF(compiler_names); i++) {
        AUTO_FREE char *path = path_search(compiler_names[i], search_path);
        AUTO_FREE char *real = path ? realpath(path, NULL) : NULL;
        env_set(&host->compilers, compiler_names[i], real);
    }
}

/* Only these parts, since its home may be a whole conda environment. */
static void add_rust(struct host *host)
{
    static const char *const parts[] = {"lib", "bin/cargo", "bin/rustc", "bin/rustdoc"};
    const struct rust *rust = &host->rust;
    if (!rust->home || str_equal(rust->home, "/usr"))
        return;
    strvec_take(&host->path, path_join(rust->moved ? SEEN_RUST : rust->home, "bin"));
    for (size_t i = 0; rust->moved && i < COUNT_OF(parts); i++) {
        AUTO_FREE char *path = path_join(rust->home, parts[i]);
        AUTO_FREE char *real = realpath(path, NULL);
        AUTO_FREE char *seen = path_join(SEEN_RUST, parts[i]);
        if (real)
            sandbox_add(&host->mounts, MOUNT_READ, real, seen);
    }
}

static void forget_survey(struct host *host)
{
    sandbox_release(&host->mounts);
    strvec_release(&host->path);
    strvec_release(&host->compilers);
}

void host_survey(struct host *host, const struct interpreter *interpreter, bool own_bin,
                 const struct toolkit *toolkit, const char *private)
{
    forget_survey(host);
    add_rust(host);
    AUTO(wanted) wanted = {0};
    want(&wanted, interpreter->executable);
    for (size_t i = 0; i < interpreter->folders.count; i++)
        want(&wanted, interpreter->folders.items[i]);
    if (own_bin)
        strvec_take(&host->path, path_dir(interpreter->executable));
    add_compilers(host, &wanted, private);
    add_cross(host, &wanted, private);
    for (size_t i = 0; i < COUNT_OF(system_path); i++)
        add_to_path(host, system_path[i]);
    name_compilers(host);

    sandbox_show_system(&host->mounts);
    strvec_sort(&wanted.targets); /* a folder before what it holds */
    show_each(&host->mounts, &wanted.targets);
    show_each(&host->mounts, &wanted.links);
    if (toolkit->home)
        sandbox_add(&host->mounts, MOUNT_READ, toolkit->home, SEEN_CUDA);
}

void host_use_compilers(struct host *host, const char *dir, const char *seen)
{
    sandbox_add(&host->mounts, MOUNT_READ, dir, seen);
    struct strvec path = {0};
    strvec_take(&path, path_join(seen, "bin"));
    strvec_extend(&path, &host->path);
    strvec_release(&host->path);
    host->path = path;
    for (size_t i = 0; i < COUNT_OF(compiler_names); i++) {
        AUTO_FREE char *real = str_format("%s/bin/%s", dir, compiler_names[i]);
        AUTO_FREE char *program = path_join(path.items[0], compiler_names[i]);
        if (file_exists(real))
            env_set(&host->compilers, compiler_names[i], program);
    }
}

bool host_has_cxx(const struct host *host)
{
    return env_get(&host->compilers, "c++") || env_get(&host->compilers, "g++");
}

bool host_shows_below(const struct host *host, const char *dir)
{
    for (size_t i = 0; i < host->mounts.count; i++)
        if (path_within(host->mounts.mounts[i].path, dir))
            return true;
    return false;
}

void host_release(struct host *host)
{
    forget_survey(host);
    free(host->rust.home);
    free(host->rust.release);
    free(host->cross.compiler);
    free(host->cross.qemu);
    free(host->cross.sysroot);
    free(host->cross.python);
    *host = (struct host){0};
}
