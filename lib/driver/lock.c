#include "lib/driver/lock.h"

#include "lib/base/mem.h"
#include "lib/base/str.h"
#include "lib/compile/key.h"
#include "lib/driver/installer.h"
#include "lib/driver/presets.h"
#include "lib/driver/requirement.h"

json_t *lock_new(const struct interpreter *interpreter, json_t *packages)
{
    json_object_set_new(packages, "format", json_integer(LOCK_FORMAT));
    json_object_set_new(packages, "python", json_text(interpreter->version));
    json_object_set_new(packages, "executable", json_text(interpreter->executable));
    return packages;
}

struct digest lock_digest(const json_t *lock)
{
    AUTO_JSON *content = json_deep_copy(lock);
    json_object_del(content, "executable");
    AUTO_FREE char *text = json_canonical(content);
    return digest_of(text, strlen(text));
}

void lock_pin_supplies(const struct build_job *job)
{
    if (job->supplied_toolkit.pins)
        json_object_set_new(job->lock, "toolkit", json_text(job->supplied_toolkit.pins));
    if (job->supplied_compilers.pins)
        json_object_set_new(job->lock, "compilers", json_text(job->supplied_compilers.pins));
    if (job->supplied_python.pins)
        json_object_set_new(job->lock, "interpreter", json_text(job->supplied_python.pins));
}

const char *lock_torch(const json_t *lock, const char *name)
{
    return json_get_string(json_object_get(lock, "torch"), name);
}

void lock_list_requirements(const struct build_job *job, struct strvec *requirements)
{
    strvec_extend(requirements, &job->project.requires);
    strvec_extend(requirements, &job->spec->requires);
    presets_list_requirements(job, requirements);
}

char *lock_guess_cuda(const char *resolved)
{
    static const char *const runtimes[] = {"nvidia-cuda-runtime", "nvidia-cuda-runtime-cu12",
                                           "nvidia-cuda-runtime-cu11"};
    AUTO_FREE char *torch = requirement_pinned(resolved, "torch");
    for (size_t i = 0; torch && i < COUNT_OF(runtimes); i++) {
        AUTO_FREE char *version = requirement_pinned(resolved, runtimes[i]);
        const char *minor = version ? strchr(version, '.') : NULL;
        if (minor)
            return xstrndup(version, (size_t)(minor + 1 - version) + strcspn(minor + 1, "."));
    }
    return NULL;
}

static void make_key(const struct build_job *job, struct key *key)
{
    AUTO(strvec) requirements = {0};
    lock_list_requirements(job, &requirements);
    key_init(key, "lock");
    key_add_list(key, "requirements", &requirements);
    /* The backend adds requirements of its own, which depend on these three. */
    key_add(key, "project", job->project.name ? job->project.name : job->spec->name);
    key_add(key, "backend", job->project.backend);
    key_add_list(key, "settings", &job->spec->settings);
    key_add(key, "python", job->spec->python);
    key_add(key, "torch", job->spec->torch);
    key_add(key, "like", job->spec->like);
    key_add(key, "cpu", job->options->cpu);
    job_indexes_add_to_key(job->spec, key);
    key_add(key, "torch_index", job->spec->torch_index);
    AUTO_FREE char *variant = installer_torch_variant(job->spec);
    if (variant)
        key_add(key, "torch_variant", variant);
    key_finish(key);
}

bool lock_look_up(const struct build_job *job, json_t **lock, struct error *err)
{
    AUTO(key) key = {0};
    make_key(job, &key);
    struct farm *farm = job->options->farm;
    AUTO_JSON *values = farm->look_up(farm, "lock", &key.digest, err);
    json_t *newest = json_array_get(values, 0);
    bool usable = json_get_int(newest, "format") == LOCK_FORMAT &&
                  json_get_string(newest, "python") && json_get_string(newest, "requirements");
    *lock = usable ? json_incref(newest) : NULL;
    return values != NULL;
}

bool lock_remember(const struct build_job *job, struct error *err)
{
    AUTO(key) key = {0};
    make_key(job, &key);
    struct record record = {"lock", key.digest, job->spec->name, key.ingredients, job->lock};
    return job->options->farm->remember(job->options->farm, &record, err);
}
