#include "lib/recipe/recipe.h"

#include "lib/base/file.h"
#include "lib/base/mem.h"
#include "lib/base/path.h"
#include "lib/base/str.h"
#include "lib/recipe/origin_keys.h"
#include "lib/recipe/values.h"

enum {
    MOST_CARGO_FOLDERS = 16
};

#define AT(member) offsetof(struct recipe, member)

static const struct field source_keys[] = {
    {"sha256", SHAPE_TEXT, AT(sha256), value_sha256},
    {"url", SHAPE_TEXT, AT(url), value_url},
    {"path", SHAPE_TEXT, AT(path), .is_path = true},
    {"git", SHAPE_TEXT, AT(git), value_git},
    {"commit", SHAPE_TEXT, AT(commit), value_commit},
    {"tag", SHAPE_TEXT, AT(tag), value_tag},
    {0},
};

static const struct field dependency_keys[] = {
    {"replace", SHAPE_LIST, AT(replace), value_requirement},
    {"drop", SHAPE_LIST, AT(drop), value_name},
    {0},
};

static const struct field check_keys[] = {
    {"script", SHAPE_TEXT, AT(check_script), .is_path = true},
    {"requires", SHAPE_LIST, AT(check_requires), value_requirement},
    {"timeout", SHAPE_TEXT, AT(check_timeout), value_seconds},
    {0},
};

static const struct field recipe_keys[] = {
    {"name", SHAPE_TEXT, AT(name), value_name},
    {"version", SHAPE_TEXT, AT(version), value_version},
    {"description", SHAPE_TEXT, AT(description)},
    {"source", SHAPE_SECTION, .fields = source_keys},
    {"subdir", SHAPE_TEXT, AT(subdir), value_subdir},
    {"trees", SHAPE_CUSTOM, .read = read_trees, .clear = clear_trees},
    {"patches", SHAPE_LIST, AT(patches), value_patch, .is_path = true},
    {"env", SHAPE_PAIRS, AT(env), value_variable},
    {"requires", SHAPE_LIST, AT(requirements), value_requirement},
    {"settings", SHAPE_PAIRS, AT(settings), value_setting},
    {"python", SHAPE_LIST, AT(python), value_python},
    {"torch", SHAPE_LIST, AT(torch), value_torch},
    {"cuda", SHAPE_LIST, AT(cuda), value_cuda},
    {"arch", SHAPE_LIST, AT(arch), value_arch},
    {"prune", SHAPE_TEXT, AT(prune), value_prune},
    {"cargo", SHAPE_LIST, AT(cargo), value_cargo_folder, .most = MOST_CARGO_FOLDERS},
    {"modules", SHAPE_LIST, AT(modules), value_module},
    {"kernels", SHAPE_TEXT, AT(kernels), value_kernels},
    {"external", SHAPE_LIST, AT(external)},
    {"dependencies", SHAPE_SECTION, .fields = dependency_keys},
    {"check", SHAPE_SECTION, .fields = check_keys},
    {0},
};

static const struct field top = {"the recipe", SHAPE_SECTION, .fields = recipe_keys};

bool recipe_load(const char *path, struct recipe *recipe, struct error *err)
{
    AUTO(reader) reader = {.dir = path_dir(path)};
    if (!document_load(path, &reader.document, err))
        return false;
    const yaml_node_t *root = document_node(&reader.document, 1);
    if (!root || node_is_null(root))
        return error_set(err, ERROR_INVALID, "%s: the recipe is empty", path);
    if (!reader_read(&reader, &top, root, recipe, err))
        return false;
    AUTO_FREE char *beside = path_join(reader.dir, "check.py");
    if (!recipe->check_script && file_exists(beside))
        recipe->check_script = MOVE(beside);
    strvec_sort(&recipe->env);
    strvec_sort(&recipe->settings);
    return source_check_keys(recipe, err) || error_wrap(err, "%s", path);
}

void recipe_release(struct recipe *recipe)
{
    field_clear(&top, recipe);
}

bool recipe_set_subdir(struct recipe *recipe, const char *text, struct error *err)
{
    str_assign(&recipe->subdir, xstrdup(text));
    return value_subdir(&recipe->subdir, err);
}

char *recipe_title(const struct recipe *recipe)
{
    if (recipe->name && recipe->version)
        return str_format("%s-%s", recipe->name, recipe->version);
    return xstrdup(recipe->name);
}
