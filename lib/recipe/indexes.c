#include "lib/recipe/indexes.h"

#include <ctype.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/mem.h"
#include "lib/base/path.h"
#include "lib/base/str.h"
#include "lib/base/toml.h"
#include "lib/recipe/ini.h"
#include "lib/recipe/url.h"

#define PUBLIC_INDEX "https://pypi.org/simple"
#define SPACES " \t\r\n"

enum {
    MOST_FILE_BYTES = 1 << 20
};

/* uv finds a named index's credentials in UV_INDEX_NAME_USERNAME and UV_INDEX_NAME_PASSWORD. */
static const char *credential(const char *index, const char *part)
{
    AUTO_FREE char *name = str_format("UV_INDEX_%s_%s", index, part);
    for (char *c = name; *c; c++)
        *c = isalnum((unsigned char)*c) ? (char)toupper((unsigned char)*c) : '_';
    return str_variable(name);
}

static void add_index(struct indexes *indexes, const char *name, const char *place, bool main)
{
    AUTO_FREE char *url = url_or_path(place);
    const char *user = name ? credential(name, "USERNAME") : NULL;
    const char *password = name ? credential(name, "PASSWORD") : NULL;
    AUTO_FREE char *full =
        user || password ? url_with_user(url, user ? user : "", password) : MOVE(url);
    if (main && !indexes->main)
        indexes->main = MOVE(full);
    else if (!main && !strvec_contains(&indexes->extras, full))
        strvec_push(&indexes->extras, full);
}

/* Each word is URL or NAME=URL. */
static void add_words(struct indexes *indexes, const char *text, bool main)
{
    AUTO(strvec) words = {0};
    strvec_split(&words, text ? text : "", SPACES);
    for (size_t i = 0; i < words.count; i++) {
        char *word = words.items[i];
        char *end = word + strcspn(word, "=:/");
        bool named = *end == '=';
        if (named)
            *end = '\0';
        add_index(indexes, named ? word : NULL, named ? end + 1 : word, main);
    }
}

/* A file that is missing, or not ours to read, is empty. */
static bool read_text(const char *path, struct strbuf *text, struct error *err)
{
    if (access(path, R_OK) != 0 || dir_exists(path))
        return true;
    return file_read(path, MOST_FILE_BYTES, text, err) &&
           (strlen(strbuf_str(text)) == text->length ||
            error_set(err, ERROR_INVALID, "it is not UTF-8 text"));
}

/* Skipping it would send the user's names to the public index. */
static bool bad_settings(const char *path, struct error *err)
{
    error_retitle(err, ERROR_INVALID, "cannot read the index settings in %s", path);
    return error_hint(err, "correct the file, or move it away");
}

/* A folder's path starts from the settings file. */
static bool add_uv_index(struct indexes *indexes, const char *dir, const char *name,
                         const json_t *value, bool main, struct error *err)
{
    const char *url = json_string_value(value);
    if (!url || !url[0])
        return error_set(err, ERROR_INVALID, "an index has no URL");
    AUTO_FREE char *place = path_join(strstr(url, "://") ? "" : dir, url);
    add_index(indexes, name, place, main);
    return true;
}

static bool add_uv_table(struct indexes *indexes, const char *dir, const json_t *table,
                         struct error *err)
{
    const json_t *named = json_object_get(table, "index");
    const json_t *extras = json_object_get(table, "extra-index-url");
    const json_t *main = json_object_get(table, "index-url");
    if ((named && !json_is_array(named)) || (extras && !json_is_array(extras)))
        return error_set(err, ERROR_INVALID, "index and extra-index-url must be lists");
    for (size_t i = 0; i < json_array_size(named); i++) {
        const json_t *index = json_array_get(named, i);
        if (!json_get_bool(index, "explicit") &&
            !add_uv_index(indexes, dir, json_get_string(index, "name"),
                          json_object_get(index, "url"), json_get_bool(index, "default"), err))
            return false;
    }
    for (size_t i = 0; i < json_array_size(extras); i++)
        if (!add_uv_index(indexes, dir, NULL, json_array_get(extras, i), false, err))
            return false;
    return !main || add_uv_index(indexes, dir, NULL, main, true, err);
}

/* The whole of a uv.toml, or a pyproject.toml's [tool.uv], which is NULL if there is none. */
static bool read_uv_settings(const char *path, json_t **settings, struct error *err)
{
    AUTO(strbuf) text = {0};
    AUTO_JSON *document = read_text(path, &text, err) ? toml_parse(strbuf_str(&text), err) : NULL;
    bool own = !str_equal(path_base(path), "pyproject.toml");
    *settings =
        json_incref(own ? document : json_object_get(json_object_get(document, "tool"), "uv"));
    return document || (!own && !strstr(strbuf_str(&text), "tool.uv"));
}

static bool add_uv_file(struct indexes *indexes, const char *path, struct error *err)
{
    AUTO_JSON *settings = NULL;
    AUTO_FREE char *dir = path_dir(path);
    return (read_uv_settings(path, &settings, err) &&
            add_uv_table(indexes, dir, json_object_get(settings, "pip"), err) &&
            add_uv_table(indexes, dir, settings, err)) ||
           bad_settings(path, err);
}

/* The file that sets uv up for this folder, if any. */
static char *uv_file_in(const char *dir)
{
    AUTO_FREE char *own = path_join(dir, "uv.toml");
    if (file_exists(own))
        return MOVE(own);
    AUTO_FREE char *project = path_join(dir, "pyproject.toml");
    AUTO_JSON *settings = NULL;
    struct error later;
    return !read_uv_settings(project, &settings, &later) || settings ? MOVE(project) : NULL;
}

static void push_in(struct strvec *files, const char *dir, const char *name)
{
    if (dir)
        strvec_take(files, path_join(dir, name));
}

static void push_user_file(struct strvec *files, const char *name)
{
    if (str_variable("XDG_CONFIG_HOME"))
        push_in(files, str_variable("XDG_CONFIG_HOME"), name);
    else if (str_variable("HOME"))
        strvec_pushf(files, "%s/.config/%s", str_variable("HOME"), name);
}

static void push_system_files(struct strvec *files, const char *name)
{
    AUTO(strvec) dirs = {0};
    strvec_split(&dirs, str_variable("XDG_CONFIG_DIRS") ?: "/etc/xdg", ":");
    for (size_t i = 0; i < dirs.count; i++)
        push_in(files, dirs.items[i], name);
}

/* The strongest first. */
static void uv_files(struct strvec *files)
{
    if (str_variable("UV_CONFIG_FILE")) {
        strvec_push(files, str_variable("UV_CONFIG_FILE"));
        return;
    }
    const char *none = str_variable("UV_NO_CONFIG");
    if (none && !str_equal(none, "0") && !str_equal(none, "false"))
        return;
    AUTO_FREE char *dir = getcwd(NULL, 0);
    for (char *slash; dir && (slash = strrchr(dir, '/')); *slash = '\0') {
        char *path = uv_file_in(dir);
        if (path) {
            strvec_take(files, path);
            break;
        }
    }
    push_user_file(files, "uv/uv.toml");
    push_system_files(files, "uv/uv.toml");
    strvec_push(files, "/etc/uv/uv.toml");
}

static void pip_files(struct strvec *files)
{
    const char *named = str_variable("PIP_CONFIG_FILE");
    if (str_equal(named, "/dev/null"))
        return;
    if (named)
        strvec_push(files, named);
    push_in(files, str_variable("VIRTUAL_ENV") ?: str_variable("CONDA_PREFIX"), "pip.conf");
    if (!named || access(named, F_OK) != 0) {
        push_user_file(files, "pip/pip.conf");
        push_in(files, str_variable("HOME"), ".pip/pip.conf");
    }
    strvec_push(files, "/etc/pip.conf");
    push_system_files(files, "pip/pip.conf");
}

static const char *pip_setting(const struct map *settings, const char *name, const char *key)
{
    const char *value = str_variable(name);
    static const char *const sections[] = {"wheel", "install", "global"};
    for (size_t i = 0; i < COUNT_OF(sections) && !value; i++) {
        AUTO_FREE char *full = str_format("%s.%s", sections[i], key);
        value = map_get(settings, full);
    }
    return value;
}

static bool load_uv(struct indexes *indexes, struct error *err)
{
    add_words(indexes, str_variable("UV_DEFAULT_INDEX"), true);
    add_words(indexes, str_variable("UV_INDEX_URL"), true);
    add_words(indexes, str_variable("UV_INDEX"), false);
    add_words(indexes, str_variable("UV_EXTRA_INDEX_URL"), false);
    AUTO(strvec) files = {0};
    uv_files(&files);
    for (size_t i = 0; i < files.count; i++)
        if (!add_uv_file(indexes, files.items[i], err))
            return false;
    return true;
}

bool indexes_load(struct indexes *indexes, struct error *err)
{
    const char *named = str_variable("UV_CONFIG_FILE");
    if (named && !file_exists(named))
        return error_set(err, ERROR_INVALID, "UV_CONFIG_FILE: there is no file %s", named);
    if (!load_uv(indexes, err))
        return false;
    bool uv_decides = indexes->main;

    AUTO(strvec) files = {0};
    AUTO(map) pip = {.free_value = free};
    pip_files(&files);
    for (size_t i = 0; i < files.count; i++) {
        AUTO(strbuf) text = {0};
        if (!read_text(files.items[i], &text, err) || !ini_parse(strbuf_str(&text), &pip, err))
            return bad_settings(files.items[i], err);
    }
    if (!uv_decides) {
        add_words(indexes, pip_setting(&pip, "PIP_INDEX_URL", "index-url"), true);
        add_words(indexes, pip_setting(&pip, "PIP_EXTRA_INDEX_URL", "extra-index-url"), false);
    }

    const char *const ca_files[] = {
        str_variable("SSL_CERT_FILE"), pip_setting(&pip, "PIP_CERT", "cert"),
        str_variable("REQUESTS_CA_BUNDLE"), str_variable("CURL_CA_BUNDLE")};
    for (size_t i = 0; i < COUNT_OF(ca_files) && !indexes->ca_file; i++)
        indexes->ca_file = xstrdup(ca_files[i]);
    return true;
}

void indexes_release(struct indexes *indexes)
{
    free(indexes->main);
    strvec_release(&indexes->extras);
    free(indexes->ca_file);
    *indexes = (struct indexes){0};
}

char *indexes_authorize(const struct indexes *indexes, const char *url)
{
    AUTO(strvec) own = {0};
    indexes_in_order(indexes, &own);
    for (size_t i = 0; url && i < own.count; i++) {
        AUTO_FREE char *shown = url_public(own.items[i]);
        if (str_equal(shown, url))
            return xstrdup(own.items[i]);
    }
    return xstrdup(url);
}

void indexes_in_order(const struct indexes *indexes, struct strvec *urls)
{
    strvec_extend(urls, &indexes->extras);
    strvec_push(urls, indexes->main ? indexes->main : PUBLIC_INDEX);
}
