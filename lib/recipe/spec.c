#include "lib/recipe/spec.h"

#include "lib/base/mem.h"
#include "lib/base/path.h"
#include "lib/base/str.h"
#include "lib/recipe/placeholder.h"

enum {
    SPEC_FORMAT = 2
};

struct member {
    const char *name;
    size_t offset;
};

#define MEMBER(name) #name, offsetof(struct spec, name)

static const struct member texts[] = {
    {MEMBER(name)},         {MEMBER(subdir)},      {MEMBER(python)},    {MEMBER(torch)},
    {MEMBER(cuda)},         {MEMBER(label)},       {MEMBER(like)},      {MEMBER(cuda_home)},
    {MEMBER(index)},        {MEMBER(torch_index)}, {MEMBER(manylinux)}, {MEMBER(kernels)},
    {MEMBER(check_script)}, {MEMBER(top)},         {MEMBER(profile)},   {MEMBER(without_cargo)},
};

static const struct member lists[] = {
    {MEMBER(env)},           {MEMBER(requires)},       {MEMBER(settings)}, {MEMBER(arch)},
    {MEMBER(extra_indexes)}, {MEMBER(modules)},        {MEMBER(external)}, {MEMBER(replace)},
    {MEMBER(drop)},          {MEMBER(check_requires)}, {MEMBER(cargo)},    {MEMBER(omits)},
    {MEMBER(programs)},
};

static void *member_of(const struct spec *spec, const struct member *member)
{
    return (char *)spec + member->offset;
}

void spec_release(struct spec *spec)
{
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        free(*(char **)member_of(spec, &texts[i]));
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        strvec_release(member_of(spec, &lists[i]));
    *spec = (struct spec){0};
}

/* The oldest that says it all: a worker refuses a newer one, whose keys it would pass over. */
static int format_of(const struct spec *spec)
{
    return spec->prune || spec->cargo.count || spec->omits.count || placeholders_used(spec) ? 2 : 1;
}

json_t *spec_to_json(const struct spec *spec)
{
    json_t *json = json_pack("{si sb sb sb si sb sb si sb}", "format", format_of(spec), "refresh",
                             spec->refresh, "debug_info", spec->debug_info, "default_arch",
                             spec->default_arch, "verify", (int)spec->verify, "check", spec->check,
                             "require_gpu", spec->require_gpu, "check_timeout",
                             (int)spec->check_timeout, "prune", spec->prune);
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        const char *text = *(char **)member_of(spec, &texts[i]);
        if (text)
            json_object_set_new(json, texts[i].name, json_text(text));
    }
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        json_object_set_new(json, lists[i].name, json_strings(member_of(spec, &lists[i])));
    return json;
}

static bool is_list_of_strings(const json_t *json)
{
    for (size_t i = 0; i < json_array_size(json); i++)
        if (!json_is_string(json_array_get(json, i)))
            return false;
    return json_is_array(json);
}

static bool are_assignments(const struct strvec *entries)
{
    for (size_t i = 0; i < entries->count; i++)
        if (entries->items[i][0] == '=' || !strchr(entries->items[i], '='))
            return false;
    return true;
}

static bool read_members(const json_t *json, struct spec *spec, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        const json_t *value = json_object_get(json, texts[i].name);
        if (value && !json_is_null(value) && !json_is_string(value))
            return error_set(err, ERROR_INVALID, "the spec's %s is not a string", texts[i].name);
        *(char **)member_of(spec, &texts[i]) = xstrdup(json_string_value(value));
    }
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        const json_t *value = json_object_get(json, lists[i].name);
        if (value && !is_list_of_strings(value))
            return error_set(err, ERROR_INVALID, "the spec's %s is not a list of strings",
                             lists[i].name);
        json_get_strings(json, lists[i].name, member_of(spec, &lists[i]));
    }
    spec->refresh = json_get_bool(json, "refresh");
    spec->prune = json_get_bool(json, "prune");
    spec->untrusted = json_get_bool(json, "untrusted");
    spec->debug_info = json_get_bool(json, "debug_info");
    spec->default_arch = json_get_bool(json, "default_arch");
    spec->verify = (unsigned)json_get_int(json, "verify");
    spec->check = json_get_bool(json, "check");
    spec->require_gpu = json_get_bool(json, "require_gpu");
    spec->check_timeout = (unsigned)json_get_int(json, "check_timeout");
    return true;
}

bool spec_from_json(const json_t *json, struct spec *spec, struct error *err)
{
    if (!json_is_object(json))
        return error_set(err, ERROR_INVALID, "the spec is not a JSON object");
    if (json_get_int(json, "format") > SPEC_FORMAT) {
        error_set(err, ERROR_INVALID, "the spec comes from a newer release of Wheelfarm");
        return error_hint(err, "update the workers");
    }

    AUTO(spec) parsed = {0};
    if (!read_members(json, &parsed, err))
        return false;
    if ((parsed.subdir && !path_is_plain(parsed.subdir)) ||
        (parsed.top && !path_is_plain(parsed.top)))
        return error_set(err, ERROR_INVALID, "the spec's subdir is not within the source");
    for (size_t i = 0; i < parsed.cargo.count; i++)
        if (!str_equal(parsed.cargo.items[i], ".") && !path_is_plain(parsed.cargo.items[i]))
            return error_set(err, ERROR_INVALID, "the spec's cargo is not within the source");
    if (!are_assignments(&parsed.env) || !are_assignments(&parsed.settings))
        return error_set(err, ERROR_INVALID, "the spec's env and settings must be NAME=VALUE");
    *spec = parsed;
    parsed = (struct spec){0};
    return true;
}
