#include "lib/recipe/recipe.h"

#include <ctype.h>

#include "lib/base/file.h"
#include "lib/base/map.h"
#include "lib/base/mem.h"
#include "lib/base/path.h"
#include "lib/base/str.h"
#include "lib/recipe/arch.h"
#include "lib/recipe/document.h"
#include "lib/recipe/names.h"
#include "lib/recipe/suggest.h"

struct reader {
    struct document document;
    char *dir;
    struct recipe *recipe;
};

enum shape {
    SHAPE_TEXT,    /* fills a string */
    SHAPE_LIST,    /* one value or several; fills a strvec */
    SHAPE_PAIRS,   /* any names, with one value each; fills a strvec */
    SHAPE_SECTION, /* the keys in `keys` */
};

struct key {
    const char *name;
    enum shape shape;
    size_t offset;
    /* Checks one value (for pairs, one name), and may replace it with its normal form. */
    bool (*check)(char **text, struct error *err);
    bool is_path; /* relative to the recipe's folder */
    const struct key *keys;
};

static bool check_name(char **text, struct error *err)
{
    return package_name_valid(*text) ||
           error_set(err, ERROR_INVALID, "'%.80s' is not a package's name", *text);
}

static bool check_version(char **text, struct error *err)
{
    return package_version_valid(*text) ||
           error_set(err, ERROR_INVALID, "'%.80s' is not a package's version", *text);
}

static bool lower_hex(char *text, size_t shortest)
{
    for (char *c = text; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    size_t length = strspn(text, "0123456789abcdef");
    return !text[length] && length >= shortest && length <= 64;
}

static bool check_sha256(char **text, struct error *err)
{
    return lower_hex(*text, 64) || error_set(err, ERROR_INVALID, "sha256 must be 64 hex digits");
}

static bool check_commit(char **text, struct error *err)
{
    if (lower_hex(*text, 7))
        return true;
    error_set(err, ERROR_INVALID, "commit must be a commit's id, of 7 hex digits or more");
    return error_hint(err, "a branch or a tag can move; `git ls-remote URL NAME` gives its id");
}

static bool check_url(char **text, struct error *err)
{
    return str_starts(*text, "https://") || str_starts(*text, "http://") ||
           str_starts(*text, "file://") ||
           error_set(err, ERROR_INVALID, "url must start with https://, http:// or file://");
}

static bool check_git(char **text, struct error *err)
{
    if (str_starts(*text, "git+"))
        str_assign(text, xstrdup(*text + strlen("git+")));
    return strchr(*text, ':') || **text == '/' ||
           error_set(err, ERROR_INVALID, "git must be a repository's URL or absolute path");
}

static bool check_patch(char **text, struct error *err)
{
    return (file_exists(*text) && !dir_exists(*text)) ||
           error_set(err, ERROR_INVALID, "there is no patch file %s", *text);
}

static bool check_subdir(char **text, struct error *err)
{
    AUTO(strvec) parts = {0};
    AUTO(strvec) kept = {0};
    strvec_split(&parts, *text, "/");
    if (str_starts(*text, "/") || strvec_contains(&parts, ".."))
        return error_set(err, ERROR_INVALID, "subdir '%.200s' is not within the source", *text);
    for (size_t i = 0; i < parts.count; i++)
        if (!str_equal(parts.items[i], "."))
            strvec_push(&kept, parts.items[i]);
    str_assign(text, kept.count ? strvec_join(&kept, "/") : NULL);
    return true;
}

static bool check_variable(char **text, struct error *err)
{
    const char *end = *text;
    while (isalnum((unsigned char)*end) || *end == '_')
        end++;
    if (*end || end == *text || isdigit((unsigned char)**text))
        return error_set(err, ERROR_INVALID, "'%.80s' is not a variable's name", *text);
    if (!str_equal(*text, "TORCH_CUDA_ARCH_LIST"))
        return true;
    error_set(err, ERROR_INVALID, "TORCH_CUDA_ARCH_LIST is set from the build's architectures");
    return error_hint(err, "give the list as the recipe's `arch`");
}

static bool check_setting(char **text, struct error *err)
{
    return (**text && !strchr(*text, '=')) ||
           error_set(err, ERROR_INVALID, "'%.80s' is not a setting's name", *text);
}

static bool check_requirement(char **text, struct error *err)
{
    if (isalnum((unsigned char)**text) && !strpbrk(*text, "\r\n"))
        return true;
    error_set(err, ERROR_INVALID, "'%.80s' is not a requirement", *text);
    return error_hint(err, "write one to an item, as in \"setuptools>=70\"");
}

static bool check_module(char **text, struct error *err)
{
    AUTO(strvec) parts = {0};
    strvec_split(&parts, *text, "./ \t\r\n");
    AUTO_FREE char *dotted = strvec_join(&parts, ".");
    if (parts.count && str_equal(dotted, *text) && !str_ends(*text, ".so"))
        return true;
    error_set(err, ERROR_INVALID, "'%.80s' is not a module's name", *text);
    return error_hint(err, "write it as Python imports it, as in pkg._C");
}

static bool check_kernels(char **text, struct error *err)
{
    return str_equal(*text, "true") || str_equal(*text, "false") ||
           error_set(err, ERROR_INVALID, "kernels must be true or false, not '%.80s'", *text);
}

static bool check_versions(const char *axis, const char *text, struct error *err)
{
    AUTO(strvec) versions = {0};
    return versions_parse(axis, text, &versions, err);
}

static bool check_python(char **text, struct error *err)
{
    return check_versions("python", *text, err);
}

static bool check_torch(char **text, struct error *err)
{
    return check_versions("torch", *text, err);
}

static bool check_cuda(char **text, struct error *err)
{
    return check_versions("cuda", *text, err);
}

static bool check_arch(char **text, struct error *err)
{
    AUTO(strvec) list = {0};
    return arch_parse(*text, &list, err);
}

bool recipe_parse_seconds(const char *text, unsigned *seconds, struct error *err)
{
    const unsigned day = 24 * 60 * 60;
    uint64_t number;
    if (!str_to_u64(text, &number) || number < 1 || number > day)
        return error_set(err, ERROR_INVALID, "'%.80s' is not a number of seconds from 1 to %u",
                         text, day);
    *seconds = (unsigned)number;
    return true;
}

static bool check_seconds(char **text, struct error *err)
{
    return recipe_parse_seconds(*text, &(unsigned){0}, err);
}

#define AT(member) offsetof(struct recipe, member)

static const struct key source_keys[] = {
    {"sha256", SHAPE_TEXT, AT(sha256), check_sha256}, {"url", SHAPE_TEXT, AT(url), check_url},
    {"path", SHAPE_TEXT, AT(path), .is_path = true},  {"git", SHAPE_TEXT, AT(git), check_git},
    {"commit", SHAPE_TEXT, AT(commit), check_commit}, {0},
};

static const struct key dependency_keys[] = {
    {"replace", SHAPE_LIST, AT(replace), check_requirement},
    {"drop", SHAPE_LIST, AT(drop), check_name},
    {0},
};

static const struct key check_keys[] = {
    {"script", SHAPE_TEXT, AT(check_script), .is_path = true},
    {"requires", SHAPE_LIST, AT(check_requires), check_requirement},
    {"timeout", SHAPE_TEXT, AT(check_timeout), check_seconds},
    {0},
};

static const struct key recipe_keys[] = {
    {"name", SHAPE_TEXT, AT(name), check_name},
    {"version", SHAPE_TEXT, AT(version), check_version},
    {"description", SHAPE_TEXT, AT(description)},
    {"source", SHAPE_SECTION, .keys = source_keys},
    {"subdir", SHAPE_TEXT, AT(subdir), check_subdir},
    {"patches", SHAPE_LIST, AT(patches), check_patch, .is_path = true},
    {"env", SHAPE_PAIRS, AT(env), check_variable},
    {"requires", SHAPE_LIST, AT(requirements), check_requirement},
    {"settings", SHAPE_PAIRS, AT(settings), check_setting},
    {"python", SHAPE_LIST, AT(python), check_python},
    {"torch", SHAPE_LIST, AT(torch), check_torch},
    {"cuda", SHAPE_LIST, AT(cuda), check_cuda},
    {"arch", SHAPE_LIST, AT(arch), check_arch},
    {"modules", SHAPE_LIST, AT(modules), check_module},
    {"kernels", SHAPE_TEXT, AT(kernels), check_kernels},
    {"external", SHAPE_LIST, AT(external)},
    {"dependencies", SHAPE_SECTION, .keys = dependency_keys},
    {"check", SHAPE_SECTION, .keys = check_keys},
    {0},
};

static void *slot_of(struct recipe *recipe, const struct key *key)
{
    return (char *)recipe + key->offset;
}

static bool wrong_type(const struct reader *reader, const yaml_node_t *node, const char *name,
                       const char *wanted, struct error *err)
{
    const char *found = node->type == YAML_SCALAR_NODE     ? "a single value"
                        : node->type == YAML_SEQUENCE_NODE ? "a list"
                                                           : "a mapping";
    error_set(err, ERROR_INVALID, "%.80s must be %s, not %s", name, wanted, found);
    return document_blame(&reader->document, node, err);
}

static bool read_text(struct reader *reader, const struct key *key, const yaml_node_t *node,
                      char **text, struct error *err)
{
    if (!node_text(node))
        return wrong_type(reader, node, key->name, "text", err);
    *text = str_trim(xstrdup(node_text(node)));
    if (key->is_path)
        str_assign(text, path_join(reader->dir, *text));
    return !key->check || key->check(text, err) || document_blame(&reader->document, node, err);
}

static bool read_item(struct reader *reader, const struct key *key, const yaml_node_t *node,
                      struct error *err)
{
    AUTO_FREE char *text = NULL;
    if (!node_text(node))
        return wrong_type(reader, node, key->name, "text or a list of texts", err);
    if (!read_text(reader, key, node, &text, err))
        return false;
    strvec_take(slot_of(reader->recipe, key), MOVE(text));
    return true;
}

static bool read_list(struct reader *reader, const struct key *key, const yaml_node_t *node,
                      struct error *err)
{
    if (node->type != YAML_SEQUENCE_NODE)
        return read_item(reader, key, node, err);
    for (int *item = node->data.sequence.items.start; item < node->data.sequence.items.top; item++)
        if (!read_item(reader, key, document_node(&reader->document, *item), err))
            return false;
    return true;
}

static bool read_pair(struct reader *reader, const struct key *key, const yaml_node_t *name,
                      const yaml_node_t *value, struct error *err)
{
    AUTO_FREE char *text = NULL;
    if (!read_text(reader, key, name, &text, err))
        return false;
    if (!node_text(value))
        return wrong_type(reader, value, text, "text", err);
    strvec_pushf(slot_of(reader->recipe, key), "%s=%s", text, node_text(value));
    return true;
}

static bool unknown_key(const struct key *section, const char *name, struct error *err)
{
    AUTO(strvec) names = {0};
    for (const struct key *key = section->keys; key->name; key++)
        strvec_push(&names, key->name);
    error_set(err, ERROR_INVALID, "unknown key '%.80s' in %s", name, section->name);
    for (const struct key *key = source_keys; key->name; key++)
        if (str_equal(key->name, name))
            return error_hint(err, "it belongs under `source`, indented");
    const char *nearest = suggest_nearest(name, &names);
    if (nearest)
        return error_hint(err, "did you mean '%s'?", nearest);
    AUTO_FREE char *all = strvec_join(&names, ", ");
    return error_hint(err, "the keys are %s", all);
}

static bool read_mapping(struct reader *reader, const struct key *key, const yaml_node_t *node,
                         struct error *err);

static bool read_member(struct reader *reader, const struct key *section, const yaml_node_t *name,
                        const yaml_node_t *value, struct error *err)
{
    const struct key *key = section->keys;
    while (key->name && !str_equal(key->name, node_text(name)))
        key++;
    if (!key->name) {
        unknown_key(section, node_text(name), err);
        return document_blame(&reader->document, name, err);
    }
    if (node_is_null(value))
        return true;
    if (key->shape == SHAPE_TEXT)
        return read_text(reader, key, value, slot_of(reader->recipe, key), err);
    return (key->shape == SHAPE_LIST ? read_list : read_mapping)(reader, key, value, err);
}

static bool read_mapping(struct reader *reader, const struct key *key, const yaml_node_t *node,
                         struct error *err)
{
    if (node->type != YAML_MAPPING_NODE)
        return wrong_type(reader, node, key->name, "a mapping (lines of `key: value`)", err);
    AUTO(map) seen = {0};
    for (yaml_node_pair_t *pair = node->data.mapping.pairs.start;
         pair < node->data.mapping.pairs.top; pair++) {
        const yaml_node_t *name = document_node(&reader->document, pair->key);
        const yaml_node_t *value = document_node(&reader->document, pair->value);
        if (!node_text(name))
            return wrong_type(reader, name, "a key", "text", err);
        if (map_has(&seen, node_text(name))) {
            error_set(err, ERROR_INVALID, "the key '%.80s' is given twice", node_text(name));
            return document_blame(&reader->document, name, err);
        }
        map_put(&seen, node_text(name), NULL);
        if (!(key->keys ? read_member : read_pair)(reader, key, name, value, err))
            return false;
    }
    return true;
}

/* NULL if the keys name exactly one source. */
static const char *source_fault(const struct recipe *recipe)
{
    int places = !!recipe->url + !!recipe->path + !!recipe->git;
    if (places > 1)
        return "source takes only one of url, path and git";
    if (!recipe->git != !recipe->commit)
        return "source needs git and commit together";
    if (recipe->sha256 && (recipe->git || (recipe->path && dir_exists(recipe->path))))
        return "source has a sha256, which only an archive can have";
    if (recipe->url && !recipe->sha256)
        return "source has a url, so it needs the archive's sha256";
    if (!places && !recipe->sha256)
        return "it needs a source: sha256 (for an sdist), url, path or git";
    if (!places && (!recipe->name || !recipe->version))
        return "it needs name and version, to find the sdist in the index";
    return NULL;
}

static void reader_release(struct reader *reader)
{
    document_release(&reader->document);
    free(reader->dir);
}

bool recipe_load(const char *path, struct recipe *recipe, struct error *err)
{
    static const struct key top = {"the recipe", SHAPE_SECTION, .keys = recipe_keys};
    AUTO(reader) reader = {.dir = path_dir(path), .recipe = recipe};
    if (!document_load(path, &reader.document, err))
        return false;
    const yaml_node_t *root = document_node(&reader.document, 1);
    if (!root || node_is_null(root))
        return error_set(err, ERROR_INVALID, "%s: the recipe is empty", path);
    if (!read_mapping(&reader, &top, root, err))
        return false;
    AUTO_FREE char *beside = path_join(reader.dir, "check.py");
    if (!recipe->check_script && file_exists(beside))
        recipe->check_script = MOVE(beside);
    strvec_sort(&recipe->env);
    strvec_sort(&recipe->settings);
    const char *fault = source_fault(recipe);
    return !fault || error_set(err, ERROR_INVALID, "%s: %s", path, fault);
}

static void release_keys(struct recipe *recipe, const struct key *keys)
{
    for (const struct key *key = keys; key->name; key++) {
        if (key->shape == SHAPE_SECTION)
            release_keys(recipe, key->keys);
        else if (key->shape == SHAPE_TEXT)
            str_assign(slot_of(recipe, key), NULL);
        else
            strvec_release(slot_of(recipe, key));
    }
}

void recipe_release(struct recipe *recipe)
{
    release_keys(recipe, recipe_keys);
}

bool recipe_set_subdir(struct recipe *recipe, const char *text, struct error *err)
{
    str_assign(&recipe->subdir, xstrdup(text));
    return check_subdir(&recipe->subdir, err);
}

char *recipe_title(const struct recipe *recipe)
{
    if (recipe->name && recipe->version)
        return str_format("%s-%s", recipe->name, recipe->version);
    return xstrdup(recipe->name);
}
