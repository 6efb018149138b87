#include "lib/recipe/catalog.h"

#include "lib/base/file.h"
#include "lib/base/path.h"
#include "lib/base/str.h"
#include "lib/recipe/names.h"
#include "lib/recipe/request.h"
#include "lib/recipe/suggest.h"
#include "lib/recipe/unpack.h"
#include "lib/recipe/url.h"

#define RECIPE_FILE "recipe.yaml"

static void catalog_dirs(struct strvec *dirs)
{
    const char *own = getenv("FARM_RECIPES");
    strvec_split(dirs, own ? own : "", ":");
    strvec_take(dirs, path_beside_program("../share/wheelfarm/recipes"));
}

static char *find_named(const char *name)
{
    if (strchr(name, '/') || !path_is_plain(name))
        return NULL;
    AUTO(strvec) dirs = {0};
    catalog_dirs(&dirs);
    for (size_t i = 0; i < dirs.count; i++) {
        AUTO_FREE char *path = str_format("%s/%s/" RECIPE_FILE, dirs.items[i], name);
        if (file_exists(path))
            return MOVE(path);
    }
    return NULL;
}

bool recipe_names(struct strvec *names, struct error *err)
{
    AUTO(strvec) dirs = {0};
    AUTO(strvec) all = {0};
    catalog_dirs(&dirs);
    for (size_t i = 0; i < dirs.count; i++)
        if (dir_exists(dirs.items[i]) && !dir_list(dirs.items[i], &all, err))
            return false;
    strvec_sort(&all);
    for (size_t i = 0; i < all.count; i++) {
        AUTO_FREE char *path = find_named(all.items[i]);
        if (path && (i == 0 || !str_equal(all.items[i], all.items[i - 1])))
            strvec_push(names, all.items[i]);
    }
    return true;
}

static bool unknown(const char *what, struct error *err)
{
    AUTO(strvec) names = {0};
    if (!recipe_names(&names, err))
        return false;
    const char *nearest = suggest_nearest(what, &names);
    error_set(err, ERROR_INVALID, "there is no recipe, file or folder named '%.300s'", what);
    if (nearest)
        return error_hint(err, "did you mean %s?", nearest);
    return error_hint(err, "`farmctl recipes` lists the recipes; a project folder, an sdist, "
                           "git+URL@REF or NAME==VERSION needs none");
}

bool recipe_describe(const char *name, char **summary, struct error *err)
{
    AUTO_FREE char *path = find_named(name);
    if (!path)
        return unknown(name, err);
    AUTO(recipe) recipe = {0};
    if (!recipe_load(path, &recipe, err))
        return false;
    const char *text = recipe.description ? recipe.description : "";
    *summary = xstrndup(text, strcspn(text, "\n"));
    return true;
}

static char *folder_name(const char *dir)
{
    AUTO_FREE char *real = realpath(dir, NULL);
    return xstrdup(path_base(real ? real : dir));
}

static bool from_file(const char *path, struct recipe *recipe, char **title, struct error *err)
{
    if (!recipe_load(path, recipe, err))
        return false;
    AUTO_FREE char *dir = path_dir(path);
    *title = recipe->name ? recipe_title(recipe) : folder_name(dir);
    return true;
}

/* The name of the recipe for this package and version, among `names`; else NULL. */
static const char *release_among(const struct strvec *names, const char *package,
                                 const char *version)
{
    AUTO_FREE char *normal = package_name_normal(package);
    for (size_t i = 0; i < names->count; i++) {
        const char *rest = str_after(names->items[i], normal);
        if (rest && rest[0] == '-' && package_version_equal(rest + 1, version))
            return names->items[i];
    }
    return NULL;
}

bool catalog_find_release(const struct recipe *wanted, struct recipe *recipe)
{
    AUTO(strvec) dirs = {0};
    catalog_dirs(&dirs);
    for (size_t i = dirs.count; wanted->name && wanted->version && i-- > 0;) {
        AUTO(strvec) names = {0};
        struct error ignored;
        dir_list(dirs.items[i], &names, &ignored);
        const char *name = release_among(&names, wanted->name, wanted->version);
        AUTO_FREE char *path = name ? str_format("%s/%s/" RECIPE_FILE, dirs.items[i], name) : NULL;
        if (path && file_exists(path))
            return recipe_load(path, recipe, &ignored);
    }
    return false;
}

static bool from_pin(const char *what, struct recipe *recipe, char **title, struct error *err)
{
    const char *equals = strstr(what, "==");
    AUTO_FREE char *name = str_trim(xstrndup(what, (size_t)(equals - what)));
    AUTO_FREE char *version = str_trim(xstrdup(equals + 2));
    if (!package_name_valid(name) || !package_version_valid(version)) {
        error_set(err, ERROR_INVALID, "'%.300s' is not one package at one version", what);
        return error_hint(err, "write it as in torch-scatter==2.1.2");
    }

    AUTO(strvec) names = {0};
    if (!recipe_names(&names, err))
        return false;
    const char *listed = release_among(&names, name, version);
    if (listed) {
        AUTO_FREE char *path = find_named(listed);
        return path ? from_file(path, recipe, title, err) : unknown(what, err);
    }
    recipe->name = package_name_normal(name);
    recipe->version = MOVE(version);
    *title = recipe_title(recipe);
    return true;
}

/* As pip reads it: URL[@REF][#subdirectory=DIR]. An "@" before the path belongs to the user. */
static bool from_git(const char *text, struct recipe *recipe, char **title, struct error *err)
{
    char *url = recipe->git = xstrndup(text, strcspn(text, "#"));
    char *host = strstr(url, "://");
    char *path = host ? strchr(host + 3, '/') : NULL;
    if (!path) {
        error_set(err, ERROR_INVALID, "git+ must be followed by a repository's URL");
        return error_hint(err, "write it as in git+https://example.org/project.git@v1.0");
    }
    char *at = strrchr(path, '@');
    recipe->commit = xstrdup(at ? at + 1 : "HEAD");
    if (at)
        *at = '\0';
    if (!recipe->commit[0] || recipe->commit[0] == '-')
        return error_set(err, ERROR_INVALID, "'%.80s' is not a git ref", recipe->commit);

    AUTO(strvec) parts = {0};
    strvec_split(&parts, path, "/");
    const char *base = parts.count ? parts.items[parts.count - 1] : "git";
    int length = (int)(strcspn(base, "?") - (str_ends(base, ".git") ? strlen(".git") : 0));
    *title = str_format("%.*s@%s", length, base, recipe->commit);

    AUTO(strvec) options = {0};
    strvec_split(&options, text + strcspn(text, "#"), "#&");
    const char *subdir = env_get(&options, "subdirectory");
    return !subdir || recipe_set_subdir(recipe, subdir, err);
}

static bool from_path(const char *path, struct recipe *recipe, char **title, struct error *err)
{
    AUTO_FREE char *inner = path_join(path, RECIPE_FILE);
    if (file_exists(inner))
        return from_file(inner, recipe, title, err);
    if (dir_exists(path)) {
        *title = folder_name(path);
    } else if (str_ends(path, ".whl")) {
        error_set(err, ERROR_INVALID, "%s is a wheel already", path);
        return error_hint(err, "give the package's sdist or its folder");
    } else if (archive_stem_length(path)) {
        *title = xstrndup(path_base(path), archive_stem_length(path_base(path)));
    } else {
        return from_file(path, recipe, title, err);
    }
    recipe->path = xstrdup(path);
    return true;
}

bool catalog_resolve(const char *what, struct recipe *recipe, char **title, struct error *err)
{
    AUTO_FREE char *named = find_named(what);
    if (named)
        return from_file(named, recipe, title, err);
    if (file_exists(what))
        return from_path(what, recipe, title, err);
    if (str_starts(what, "git+"))
        return from_git(what + strlen("git+"), recipe, title, err);
    if (strstr(what, "://")) {
        AUTO_FREE char *shown = url_public(what);
        error_set(err, ERROR_INVALID, "%s is a URL, which needs a recipe", shown);
        return error_hint(err, "give an archive's url and sha256 as a recipe's source; for a "
                               "repository, write git+URL@REF");
    }
    return strstr(what, "==") ? from_pin(what, recipe, title, err) : unknown(what, err);
}
