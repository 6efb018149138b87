#include "lib/recipe/snapshot.h"

#include "lib/base/file.h"
#include "lib/base/map.h"
#include "lib/base/path.h"
#include "lib/base/str.h"
#include "lib/recipe/git.h"
#include "lib/recipe/history.h"
#include "lib/recipe/litter.h"

struct snapshot {
    const struct shelf *shelf;
    const char *root;
    const struct strvec *left_out;
    bool with_history;
    struct walk tracked, untracked;
    struct map usable; /* for each folder met in git's lists, whether its files are taken */
};

enum usable {
    USABLE_UNKNOWN,
    USABLE_NEVER,   /* it is gone, or a symlink has taken its place */
    USABLE_TRACKED, /* litter, but for what git tracks */
    USABLE_ALWAYS,
};

static void snapshot_release(struct snapshot *snapshot)
{
    map_release(&snapshot->usable);
}

static bool has_file(const char *dir, const char *name)
{
    AUTO_FREE char *path = path_join(dir, name);
    return file_exists(path);
}

static bool is_left_out(const void *context, const char *real, const struct stat *st)
{
    const struct snapshot *snapshot = context;
    if (str_equal(real, snapshot->root))
        return false;
    AUTO_FREE char *parent = path_dir(real);
    if (!S_ISDIR(st->st_mode)) /* with `--out .`, only the wheels can be left out */
        return str_ends(real, ".whl") && strvec_contains(snapshot->left_out, parent);
    bool at_top = str_equal(parent, snapshot->root) || has_file(parent, "pyproject.toml") ||
                  has_file(parent, "setup.py");
    return strvec_contains(snapshot->left_out, real) || folder_is_litter(real, at_top);
}

static enum usable usable(struct snapshot *snapshot, const char *dir)
{
    if (str_equal(dir, snapshot->root))
        return USABLE_ALWAYS;
    enum usable known = (enum usable)(uintptr_t)map_get(&snapshot->usable, dir);
    if (known != USABLE_UNKNOWN)
        return known;
    AUTO_FREE char *parent = path_dir(dir);
    struct stat st;
    known = usable(snapshot, parent);
    if (lstat(dir, &st) != 0 || !S_ISDIR(st.st_mode))
        known = USABLE_NEVER;
    else if (known == USABLE_ALWAYS && is_left_out(snapshot, dir, &st))
        known = USABLE_TRACKED;
    map_put(&snapshot->usable, dir, (void *)(uintptr_t)known);
    return known;
}

static bool add_checkout(struct snapshot *snapshot, const char *dir, struct error *err);

/* `name` is relative to `dir`. A submodule, or a repository that is not tracked, is `nested`. */
static bool add_listed(struct snapshot *snapshot, const char *dir, const char *name, bool tracked,
                       bool nested, struct error *err)
{
    if (!path_is_plain(name))
        return true;
    AUTO_FREE char *real = path_join(dir, name);
    AUTO_FREE char *parent = path_dir(real);
    struct stat st;
    bool is_dir = lstat(real, &st) == 0 && S_ISDIR(st.st_mode);
    if (usable(snapshot, is_dir ? real : parent) < (tracked ? USABLE_TRACKED : USABLE_ALWAYS))
        return true;
    if (is_dir && !nested) /* it took a file's place, and git lists what it holds */
        return true;
    if (is_dir && has_file(real, ".git"))
        return add_checkout(snapshot, real, err);
    return walk_add(tracked && !is_dir ? &snapshot->tracked : &snapshot->untracked, real,
                    path_within(real, snapshot->root), err);
}

static bool add_checkout(struct snapshot *snapshot, const char *dir, struct error *err)
{
    struct git git = {GIT_READ, dir, snapshot->shelf->cancel};
    AUTO(strbuf) staged = {0};
    AUTO(strbuf) others = {0};
    if (!GIT(&git, &staged, err, "ls-files", "-z", "--stage") ||
        !GIT(&git, &others, err, "ls-files", "-z", "--others", "--exclude-standard"))
        return false;

    AUTO(strvec) tracked = {0};
    AUTO(strvec) untracked = {0};
    git_records(&staged, &tracked);
    git_records(&others, &untracked);
    const char *last = NULL; /* a file with a conflict is listed once for each side */
    for (size_t i = 0; i < tracked.count; i++) {
        const char *name = strchr(tracked.items[i], '\t') + 1;
        if (!str_equal(name, last) &&
            !add_listed(snapshot, dir, name, true, str_starts(tracked.items[i], "160000 "), err))
            return false;
        last = name;
    }
    for (size_t i = 0; i < untracked.count; i++) {
        char *name = untracked.items[i];
        bool nested = str_ends(name, "/");
        name[strlen(name) - nested] = '\0';
        if (!add_listed(snapshot, dir, name, false, nested, err))
            return false;
    }
    return !snapshot->with_history || !has_file(dir, ".git") ||
           history_add(snapshot->shelf, dir, &staged, path_within(dir, snapshot->root),
                       snapshot->tracked.tree, err);
}

/* Starts no process, so that a plain folder needs no git. */
static bool may_be_in_checkout(const char *real)
{
    AUTO_FREE char *parent = path_dir(real);
    return has_file(real, ".git") || (!str_equal(parent, real) && may_be_in_checkout(parent));
}

/* Also a folder all of whose files are ignored, as under a rule of "*". */
static bool is_ignored(const struct git *git, bool *ignored, struct error *err)
{
    AUTO(strbuf) out = {0};
    if (!GIT(git, &out, err, "ls-files", "-z", "--cached", "--others", "--exclude-standard"))
        return false;
    *ignored = out.length == 0;
    return true;
}

bool snapshot_find_checkout(const char *real, struct cancel *cancel, char **root, struct error *err)
{
    *root = NULL;
    if (!may_be_in_checkout(real))
        return true;
    struct git git = {GIT_READ, real, cancel};
    AUTO(strbuf) out = {0};
    if (!GIT(&git, &out, err, "rev-parse", "--show-toplevel"))
        return strstr(err->message, "not a git repository");
    AUTO_FREE char *top = xstrndup(strbuf_str(&out), out.length ? out.length - 1 : 0);
    bool ignored = !path_within(real, top);
    if (!ignored && !str_equal(top, real) && !is_ignored(&git, &ignored, err))
        return false;
    *root = ignored ? NULL : MOVE(top);
    return true;
}

bool snapshot_take(const struct shelf *shelf, const char *real, const struct strvec *left_out,
                   bool with_history, struct tree *tree, struct error *err)
{
    AUTO_FREE char *checkout = NULL;
    if (!snapshot_find_checkout(real, shelf->cancel, &checkout, err))
        return false;
    AUTO(snapshot) snapshot = {shelf, real, left_out, with_history};
    snapshot.tracked = (struct walk){tree, shelf->memo, shelf->cancel};
    snapshot.untracked = (struct walk){tree, shelf->memo, shelf->cancel, is_left_out, &snapshot};
    return checkout ? add_checkout(&snapshot, real, err)
                    : walk_add(&snapshot.untracked, real, "", err);
}
