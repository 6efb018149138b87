#include "lib/driver/build.h"

#include "lib/base/file.h"
#include "lib/base/path.h"
#include "lib/base/str.h"
#include "lib/driver/build_key.h"
#include "lib/driver/lock.h"
#include "lib/driver/setup.h"
#include "lib/wheel/pack.h"

static json_t *describe_environment(const struct build_job *job)
{
    struct digest lock = lock_digest(job->lock);
    return json_pack("{ssss?ss?sosssb}", "python", job->interpreter.version, "torch",
                     lock_torch(job->lock, "version"), "cuda", job->toolkit.version, "arch",
                     json_strings(&job->spec->arch), "lock", lock.hex, "reproducible",
                     job->options->sandboxed);
}

static bool pack(const struct build_job *job, const char *wheel, struct build_product *product,
                 struct error *err)
{
    build_job_phase(job, "pack");
    struct pack_options options = {
        .cuda = job->toolkit.version,
        .torch = lock_torch(job->lock, "version"),
        .cxx11_abi = json_get_bool(json_object_get(job->lock, "torch"), "cxx11_abi"),
        .label = job->spec->label,
        .mtime = BUILD_EPOCH,
        .cancel = job->options->cancel,
    };
    AUTO_FREE char *dir = path_join(job->scratch, "packed");
    AUTO_FREE char *packed = dir_make(dir, err) ? wheel_pack(wheel, dir, &options, err) : NULL;
    if (!packed || !digest_of_file(packed, &product->wheel, err))
        return false;
    product->wheel_name = xstrdup(path_base(packed));

    AUTO(blob_list) blobs = {0};
    blob_list_add_file(&blobs, &product->wheel, packed);
    return job->options->farm->upload(job->options->farm, &blobs, options.cancel, err);
}

static bool run_job(struct build_job *job, struct build_product *product, struct error *err)
{
    struct farm *farm = job->options->farm;
    build_job_phase(job, "environment");
    if (!setup_choose(job, err))
        return false;
    AUTO_JSON *environment = describe_environment(job);
    farm->report(farm, "environment", json_deep_copy(environment));

    AUTO(key) key = {0};
    int64_t compiles = 0;
    if (!build_key_make(job, &key, err) ||
        (!job->spec->verify && !build_key_look_up(job, &key, product, &compiles, err)))
        return false;
    if (product->wheel_name) {
        farm->report(farm, "build_cached", json_pack("{sI}", "compiles", (json_int_t)compiles));
        return true;
    }

    AUTO(backend_result) result = {0};
    return setup_install(job, err) && backend_build(job, &result, err) &&
           pack(job, result.wheel, product, err) &&
           build_key_remember(job, &key, &result, product, environment, err);
}

bool build_run(const struct build_options *options, struct build_product *product,
               struct error *err)
{
    *product = (struct build_product){0};
    AUTO(build_job) job;
    if (build_job_init(&job, options, err) && run_job(&job, product, err))
        return true;
    free(MOVE(product->wheel_name));
    return false;
}
