#include "lib/recipe/clone.h"

#include "lib/base/path.h"
#include "lib/base/str.h"
#include "lib/recipe/git.h"
#include "lib/recipe/snapshot.h"
#include "lib/recipe/url.h"

enum {
    SHORTEST_ID = 7,
    FULL_ID = 40,
};

struct clone_job {
    const struct shelf *shelf;
    const char *url, *id;
};

static size_t id_length(const char *ref)
{
    size_t length = strspn(ref, "0123456789abcdefABCDEF");
    return ref[length] ? 0 : length;
}

/* The id on the line "ID<tab>PREFIX+REF" of `ls-remote`, or NULL. */
static char *listed_id(const struct strvec *lines, const char *prefix, const char *ref)
{
    AUTO_FREE char *ending = str_format("\t%s%s", prefix, ref);
    for (size_t i = 0; i < lines->count; i++)
        if (str_ends(lines->items[i], ending))
            return xstrndup(lines->items[i], strcspn(lines->items[i], "\t"));
    return NULL;
}

static char *resolve(const struct shelf *shelf, const char *url, const char *ref, struct error *err)
{
    if (id_length(ref) >= FULL_ID)
        return xstrdup(ref);
    struct git git = {GIT_FETCH, "/", shelf->cancel};
    AUTO(strbuf) out = {0};
    if (!GIT(&git, &out, err, "ls-remote", "--", url, ref))
        return NULL;
    AUTO(strvec) lines = {0};
    strvec_split(&lines, strbuf_str(&out), "\n");
    static const char *const prefixes[] = {"", "refs/", "refs/tags/", "refs/heads/"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        char *id = listed_id(&lines, prefixes[i], ref);
        if (id)
            return id;
    }
    if (id_length(ref) >= SHORTEST_ID)
        return xstrdup(ref);
    error_set(err, ERROR_INVALID, "it has no branch or tag of that name");
    return NULL;
}

static bool check_out(const struct clone_job *job, const char *scratch, const char *dir,
                      struct error *err)
{
    struct git outside = {GIT_FETCH, scratch, job->shelf->cancel};
    struct git git = {GIT_FETCH, dir, job->shelf->cancel};
    AUTO_FREE char *commit = str_format("%s^{commit}", job->id);
    if (!GIT(&outside, NULL, err, "clone", "--quiet", "--no-checkout", "--filter=blob:none",
             "--template=", "--origin=origin", "--", job->url, dir))
        return false;
    /* A commit that no branch leads to, such as a pull request's, must be asked for. */
    if (!GIT(&git, NULL, err, "cat-file", "-e", commit) &&
        !GIT(&git, NULL, err, "fetch", "--quiet", "origin", job->id))
        return error_wrap(err, "it has no such commit");
    return GIT(&git, NULL, err, "checkout", "--quiet", "--detach", commit) &&
           GIT(&git, NULL, err, "submodule", "--quiet", "update", "--init", "--recursive");
}

static bool fill_clone(void *context, const char *dir, const char *scratch, struct error *err)
{
    const struct clone_job *job = context;
    AUTO_FREE char *checkout = path_join(scratch, "checkout");
    AUTO(tree) tree = {0};
    if (!check_out(job, scratch, checkout, err) ||
        !snapshot_take(job->shelf, checkout, &(struct strvec){0}, &tree, err))
        return false;
    for (size_t i = 0; i < tree.count; i++)
        if (!entry_copy(&tree.entries[i], dir, err))
            return false;
    return true;
}

static bool load(const struct shelf *shelf, const char *url, const char *ref, bool refresh,
                 struct tree *tree, struct error *err)
{
    AUTO_FREE char *shown = url_public(url);
    AUTO_FREE char *ref_key = str_format("git ref\n%s\n%s", shown, ref);
    AUTO_FREE char *known = refresh ? NULL : shelf_recall(shelf, ref_key);
    AUTO_FREE char *id = known ? xstrdup(known) : resolve(shelf, url, ref, err);
    if (!id)
        return false;
    AUTO_FREE char *key = str_format("git clone\n%s\n%s", shown, id);
    struct clone_job job = {shelf, url, id};
    return shelf_get(shelf, key, fill_clone, &job, tree, err) &&
           (known || shelf_note(shelf, ref_key, id, err));
}

bool clone_load(const struct shelf *shelf, const char *url, const char *ref, bool refresh,
                struct tree *tree, struct error *err)
{
    if (load(shelf, url, ref, refresh, tree, err))
        return true;
    if (err->kind != ERROR_INVALID)
        return false;
    AUTO_FREE char *shown = url_public(url);
    url_scrub(err->message);
    if (strstr(err->message, "Authentication failed") ||
        strstr(err->message, "could not read Username") ||
        strstr(err->message, "Permission denied (publickey"))
        error_hint(err,
                   "git cannot ask here: set up a credential helper, ~/.netrc or an SSH agent");
    return error_retitle(err, ERROR_INVALID, "cannot get %s of %s", ref, shown);
}
