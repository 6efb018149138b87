#include "lib/recipe/source.h"

#include "lib/base/file.h"
#include "lib/base/machine.h"
#include "lib/base/path.h"
#include "lib/base/str.h"
#include "lib/recipe/clone.h"
#include "lib/recipe/download.h"
#include "lib/recipe/patch.h"
#include "lib/recipe/sdist.h"
#include "lib/recipe/snapshot.h"
#include "lib/recipe/unpack.h"
#include "lib/recipe/url.h"

#define MOST_DOWNLOAD_BYTES (UINT64_C(2) << 30)

enum {
    MOST_PROJECT_FILE_BYTES = 1 << 20
};

static const char *const project_files[] = {"pyproject.toml", "setup.py"};

static const char *const git_version_marks[] = {
    "setuptools_scm", "setuptools-scm",     "hatch-vcs",    "versioneer", "versioningit",
    "git-versioning", "dynamic-versioning", "git describe", "rev-parse",
};

/* An archive: a local file, or else one to download, from the index if there is no URL either. */
struct archive_job {
    const struct shelf *shelf;
    const struct recipe *recipe;
    const struct indexes *indexes;
    char *file, *sha256;
    struct sdist found;
};

static void archive_job_release(struct archive_job *job)
{
    free(job->file);
    free(job->sha256);
    sdist_release(&job->found);
}

static bool wrong_hash(const char *name, const char *expected, const char *actual,
                       struct error *err)
{
    error_set(err, ERROR_INVALID, "%s does not have the expected sha256", name);
    error_cause(err, "expected %s, but it is %s", expected, actual);
    return error_hint(err, "check where the file comes from before you trust the new hash");
}

/* Sets `file`, and `sha256` if it was not known. */
static bool fetch(struct archive_job *job, const char *scratch, struct error *err)
{
    struct cancel *cancel = job->shelf->cancel;
    if (!job->recipe->url && !job->found.url &&
        !sdist_find(job->indexes, job->recipe, cancel, &job->found, err))
        return false;
    job->file = path_join(scratch, "download");
    AUTO(download) download = {
        .url = job->recipe->url ?: job->found.url,
        .path = job->file,
        .ca_file = job->indexes->ca_file,
        .limit = MOST_DOWNLOAD_BYTES,
        .cancel = cancel,
    };
    if (!download_run(&download, err)) {
        err->kind = err->kind == ERROR_NOT_FOUND ? ERROR_INVALID : err->kind;
        return false;
    }
    if (!job->sha256)
        job->sha256 = xstrdup(download.digest.hex);
    AUTO_FREE char *shown = url_public(download.url);
    return str_equal(job->sha256, download.digest.hex) ||
           wrong_hash(shown, job->sha256, download.digest.hex, err);
}

static bool fill_archive(void *context, const char *dir, const char *scratch, struct error *err)
{
    struct archive_job *job = context;
    if (!job->file && !fetch(job, scratch, err))
        return false;
    if (unpack(job->file, dir, job->shelf->cancel, err))
        return true;
    AUTO_FREE char *shown = url_public(job->recipe->url ?: job->found.url);
    return error_retitle(err, err->kind, "cannot unpack %s", shown ?: job->file);
}

static bool get_archive(struct archive_job *job, struct source *source, struct error *err)
{
    source->sha256 = xstrdup(job->sha256);
    AUTO_FREE char *key = str_format("archive\n%s", job->sha256);
    return shelf_get(job->shelf, key, fill_archive, job, &source->tree, err);
}

/* NAME==VERSION: the index says which bytes those are, and that is remembered. */
static bool get_unpinned(struct archive_job *job, bool refresh, struct source *source,
                         struct error *err)
{
    AUTO(strvec) parts = {0};
    STRVEC_PUSH(&parts, "sdist", job->recipe->name, job->recipe->version);
    indexes_in_order(job->indexes, &parts);
    AUTO_FREE char *key = strvec_join(&parts, "\n");
    url_scrub(key);
    job->sha256 = refresh ? NULL : shelf_recall(job->shelf, key);
    if (job->sha256)
        return get_archive(job, source, err);

    if (!sdist_find(job->indexes, job->recipe, job->shelf->cancel, &job->found, err))
        return false;
    job->sha256 = xstrdup(job->found.sha256);
    AUTO_TEMP_DIR char *scratch = shelf_scratch(job->shelf, err);
    return scratch && (job->sha256 || fetch(job, scratch, err)) && get_archive(job, source, err) &&
           shelf_note(job->shelf, key, job->sha256, err);
}

static bool get_local_archive(const struct shelf *shelf, const char *real, const char *sha256,
                              struct source *source, struct error *err)
{
    struct stat st;
    struct digest digest;
    if (lstat(real, &st) != 0 || !S_ISREG(st.st_mode))
        return error_set(err, ERROR_INVALID, "%s is neither a folder nor an archive", real);
    if (!memo_digest(shelf->memo, real, &st, &digest, err))
        return false;
    if (sha256 && !str_equal(sha256, digest.hex))
        return wrong_hash(real, sha256, digest.hex, err);
    AUTO(archive_job) job = {shelf, &(struct recipe){0}, NULL, xstrdup(real), xstrdup(digest.hex)};
    return get_archive(&job, source, err);
}

static bool no_project(const char *place, struct error *err)
{
    error_set(err, ERROR_INVALID, "there is no pyproject.toml or setup.py in %s", place);
    return error_hint(err, "give the project's own folder, or name it as a recipe's `subdir`");
}

/* False if there is no project in the folder. */
static bool read_project(const char *dir, bool *asks_git)
{
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(project_files); i++) {
        AUTO_FREE char *path = path_join(dir, project_files[i]);
        AUTO(strbuf) text = {0};
        struct error ignored;
        found |= file_read(path, MOST_PROJECT_FILE_BYTES, &text, &ignored) || file_exists(path);
        for (size_t j = 0; j < COUNT_OF(git_version_marks); j++)
            *asks_git |= strstr(strbuf_str(&text), git_version_marks[j]) != NULL;
    }
    return found;
}

static void push_real(struct strvec *paths, const char *path)
{
    char *real = path ? realpath(path, NULL) : NULL;
    if (real)
        strvec_take(paths, real);
}

static bool get_folder(const struct shelf *shelf, const char *real, const struct recipe *recipe,
                       const char *out_dir, struct source *source, struct error *err)
{
    /* Before the walk, since a wrong folder may be a huge one. A patch may add the project. */
    AUTO_FREE char *project = path_join(real, recipe->subdir ?: "");
    bool asks_git = false;
    if (!read_project(project, &asks_git) && !recipe->patches.count)
        return no_project(project, err);

    AUTO(strvec) left_out = {0};
    AUTO_FREE char *farm_home = machine_farm_home();
    push_real(&left_out, out_dir);
    push_real(&left_out, farm_home);
    push_real(&left_out, shelf->dir);

    AUTO_FREE char *checkout = NULL;
    if ((asks_git && !snapshot_find_checkout(real, shelf->cancel, &checkout, err)) ||
        !snapshot_take(shelf, checkout ?: real, &left_out, &source->tree, err))
        return error_retitle(err, err->kind, "cannot read the folder %s", real);
    if (checkout && !str_equal(checkout, real))
        source->within = xstrdup(path_within(real, checkout));
    return true;
}

static bool get_unpatched(const struct source_context *context, const struct recipe *recipe,
                          struct source *source, struct error *err)
{
    const struct shelf *shelf = context->shelf;
    const struct request_options *options = context->options;
    const char *path = options->source ?: recipe->path;
    if (path) {
        AUTO_FREE char *real = realpath(path, NULL);
        if (!real)
            return error_set(err, ERROR_INVALID, "there is no folder or archive %s", path);
        source->kind = dir_exists(real) ? "folder" : "archive";
        if (dir_exists(real))
            return get_folder(shelf, real, recipe, options->out_dir, source, err);
        return get_local_archive(shelf, real, options->source ? NULL : recipe->sha256, source, err);
    }
    if (recipe->git) {
        source->kind = "git";
        return clone_load(shelf, recipe->git, recipe->commit, options->refresh, &source->tree, err);
    }
    source->kind = recipe->url ? "url" : "sdist";
    AUTO(archive_job) job = {shelf, recipe, context->indexes, .sha256 = xstrdup(recipe->sha256)};
    return job.sha256 ? get_archive(&job, source, err)
                      : get_unpinned(&job, options->refresh, source, err);
}

bool source_load(const struct source_context *context, const struct recipe *recipe,
                 struct source *source, struct blob_list *blobs, struct error *err)
{
    if (!get_unpatched(context, recipe, source, err))
        return false;
    struct patch_options patching = {&recipe->patches, source->within,
                                     context->options->source != NULL};
    return patch_tree(context->shelf, &patching, &source->tree, blobs, err);
}

void source_release(struct source *source)
{
    tree_release(&source->tree);
    free(MOVE(source->within));
    free(MOVE(source->sha256));
}

bool source_check_project(const struct source *source, const char *dir, struct error *err)
{
    for (size_t i = 0; i < source->tree.count; i++) {
        const char *name =
            dir[0] ? path_within(source->tree.entries[i].path, dir) : source->tree.entries[i].path;
        for (size_t j = 0; j < COUNT_OF(project_files); j++)
            if (str_equal(name, project_files[j]))
                return true;
    }
    AUTO_FREE char *place = str_format("the source%s%s", dir[0] ? "'s folder " : "", dir);
    return no_project(place, err);
}
