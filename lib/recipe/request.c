#include "lib/recipe/request.h"

#include "lib/base/file.h"
#include "lib/base/path.h"
#include "lib/base/str.h"
#include "lib/recipe/catalog.h"
#include "lib/recipe/matrix.h"
#include "lib/recipe/provenance.h"
#include "lib/recipe/url.h"

static bool prepare_source(const struct request_options *options, const struct recipe *recipe,
                           const struct indexes *indexes, struct request *request,
                           struct error *err)
{
    if (!dir_make(options->home, err))
        return false;
    AUTO_FREE char *home = realpath(options->home, NULL);
    if (!home)
        return error_errno(err, "%s", options->home);
    struct shelf shelf = {home, options->memo, options->cancel};
    struct source_context context = {&shelf, options, indexes};
    AUTO(source) source = {0};
    if (!source_load(&context, recipe, &source, &request->blobs, err))
        return false;
    AUTO_FREE char *subdir = path_join(source.within ?: "", recipe->subdir ?: "");
    if (!source_check_project(&source, subdir, err))
        return false;

    request->provenance = provenance_make(&context, recipe, &source, &request->blobs, err);
    if (!request->provenance)
        return false;
    for (size_t i = 0; i < request->count; i++) {
        struct spec *spec = &request->builds[i].spec;
        spec->subdir = subdir[0] ? xstrdup(subdir) : NULL;
        for (size_t j = 0; j < recipe->cargo.count; j++) {
            const char *dir = recipe->cargo.items[j];
            strvec_take(&spec->cargo, str_equal(dir, ".") ? xstrdup(source.within ?: dir)
                                                          : path_join(source.within ?: "", dir));
        }
        spec->label = spec->label ?: provenance_label(request->provenance);
    }
    return tree_encode(&source.tree, &request->blobs, &request->source, err);
}

static bool prepare(const struct request_options *options, struct request *request,
                    struct error *err)
{
    AUTO(recipe) recipe = {0};
    AUTO_FREE char *title = NULL;
    if (!catalog_resolve(options->what, &recipe, &title, err))
        return false;
    if (options->profile) {
        error_set(err, ERROR_INVALID, "%s has no profile '%.80s'", title, options->profile);
        return error_hint(err, "it has no profiles; leave out --profile");
    }
    AUTO(indexes) indexes = {0};
    return indexes_load(&indexes, err) &&
           matrix_expand(&recipe, title, options, &indexes, request, err) &&
           prepare_source(options, &recipe, &indexes, request, err);
}

bool request_prepare(const struct request_options *options, struct request *request,
                     struct error *err)
{
    *request = (struct request){0};
    if (prepare(options, request, err))
        return true;
    /* git and libcurl may quote a URL in their own words. */
    url_scrub(err->message);
    url_scrub(err->cause);
    request_release(request);
    return false;
}

void request_release(struct request *request)
{
    for (size_t i = 0; i < request->count; i++) {
        spec_release(&request->builds[i].spec);
        free(request->builds[i].cpu);
    }
    free(request->builds);
    blob_list_release(&request->blobs);
    json_decref(request->provenance);
    *request = (struct request){0};
}
