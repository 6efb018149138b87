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
    MOST_FILE_BYTES = 64 << 10
};

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && value[0] ? value : NULL;
}

/* uv finds a named index's credentials in UV_INDEX_NAME_USERNAME and UV_INDEX_NAME_PASSWORD. */
static const char *credential(const char *index, const char *part)
{
    AUTO_FREE char *name = str_format("UV_INDEX_%s_%s", index, part);
    for (char *c = name; *c; c++)
        *c = isalnum((unsigned char)*c) ? (char)toupper((unsigned char)*c) : '_';
    return variable(name);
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

/* "" if it cannot be read. */
static const char *read_text(const char *path, struct strbuf *text)
{
    struct error ignored;
    if (!file_read(path, MOST_FILE_BYTES, text, &ignored))
        return "";
    return str_after(strbuf_str(text), "\xef\xbb\xbf") ?: strbuf_str(text);
}

static void add_uv_table(struct indexes *indexes, const json_t *table)
{
    const json_t *list = json_object_get(table, "index");
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *index = json_array_get(list, i);
        const char *url = json_get_string(index, "url");
        if (url && !json_get_bool(index, "explicit"))
            add_index(indexes, json_get_string(index, "name"), url,
                      json_get_bool(index, "default"));
    }
    AUTO(strvec) extras = {0};
    json_get_strings(table, "extra-index-url", &extras);
    for (size_t i = 0; i < extras.count; i++)
        add_index(indexes, NULL, extras.items[i], false);
    add_words(indexes, json_get_string(table, "index-url"), true);
}

static void add_uv_file(struct indexes *indexes, const char *path)
{
    AUTO(strbuf) text = {0};
    struct error ignored;
    AUTO_JSON *settings = toml_parse(read_text(path, &text), &ignored);
    add_uv_table(indexes, json_object_get(settings, "pip"));
    add_uv_table(indexes, settings);
}

static void push_in(struct strvec *files, const char *dir, const char *name)
{
    if (dir)
        strvec_take(files, path_join(dir, name));
}

static void push_user_file(struct strvec *files, const char *name)
{
    if (variable("XDG_CONFIG_HOME"))
        push_in(files, variable("XDG_CONFIG_HOME"), name);
    else if (variable("HOME"))
        strvec_pushf(files, "%s/.config/%s", variable("HOME"), name);
}

static void push_system_files(struct strvec *files, const char *name)
{
    AUTO(strvec) dirs = {0};
    strvec_split(&dirs, variable("XDG_CONFIG_DIRS") ?: "/etc/xdg", ":");
    for (size_t i = 0; i < dirs.count; i++)
        push_in(files, dirs.items[i], name);
}

/* The strongest first. */
static void uv_files(struct strvec *files)
{
    if (variable("UV_CONFIG_FILE")) {
        strvec_push(files, variable("UV_CONFIG_FILE"));
        return;
    }
    const char *none = variable("UV_NO_CONFIG");
    if (none && !str_equal(none, "0") && !str_equal(none, "false"))
        return;
    AUTO_FREE char *dir = getcwd(NULL, 0);
    for (char *slash; dir && (slash = strrchr(dir, '/')); *slash = '\0') {
        AUTO_FREE char *path = path_join(dir, "uv.toml");
        if (access(path, R_OK) == 0) {
            strvec_push(files, path);
            break;
        }
    }
    push_user_file(files, "uv/uv.toml");
    push_system_files(files, "uv/uv.toml");
    strvec_push(files, "/etc/uv/uv.toml");
}

static void pip_files(struct strvec *files)
{
    const char *named = variable("PIP_CONFIG_FILE");
    if (str_equal(named, "/dev/null"))
        return;
    if (named)
        strvec_push(files, named);
    push_in(files, variable("VIRTUAL_ENV") ?: variable("CONDA_PREFIX"), "pip.conf");
    if (!named || access(named, F_OK) != 0) {
        push_user_file(files, "pip/pip.conf");
        push_in(files, variable("HOME"), ".pip/pip.conf");
    }
    strvec_push(files, "/etc/pip.conf");
    push_system_files(files, "pip/pip.conf");
}

static const char *pip_setting(const struct map *settings, const char *name, const char *key)
{
    const char *value = variable(name);
    static const char *const sections[] = {"wheel", "install", "global"};
    for (size_t i = 0; i < COUNT_OF(sections) && !value; i++) {
        AUTO_FREE char *full = str_format("%s.%s", sections[i], key);
        value = map_get(settings, full);
    }
    return value;
}

static void load_uv(struct indexes *indexes)
{
    add_words(indexes, variable("UV_DEFAULT_INDEX"), true);
    add_words(indexes, variable("UV_INDEX_URL"), true);
    add_words(indexes, variable("UV_INDEX"), false);
    add_words(indexes, variable("UV_EXTRA_INDEX_URL"), false);
    AUTO(strvec) files = {0};
    uv_files(&files);
    for (size_t i = 0; i < files.count; i++)
        add_uv_file(indexes, files.items[i]);
}

void indexes_load(struct indexes *indexes)
{
    load_uv(indexes);
    bool uv_decides = indexes->main;

    AUTO(strvec) files = {0};
    AUTO(map) pip = {.free_value = free};
    pip_files(&files);
    for (size_t i = 0; i < files.count; i++) {
        AUTO(strbuf) text = {0};
        ini_parse(read_text(files.items[i], &text), &pip);
    }
    if (!uv_decides) {
        add_words(indexes, pip_setting(&pip, "PIP_INDEX_URL", "index-url"), true);
        add_words(indexes, pip_setting(&pip, "PIP_EXTRA_INDEX_URL", "extra-index-url"), false);
    }

    const char *const ca_files[] = {variable("SSL_CERT_FILE"),
                                    pip_setting(&pip, "PIP_CERT", "cert"),
                                    variable("REQUESTS_CA_BUNDLE"), variable("CURL_CA_BUNDLE")};
    for (size_t i = 0; i < COUNT_OF(ca_files) && !indexes->ca_file; i++)
        indexes->ca_file = xstrdup(ca_files[i]);
}

void indexes_release(struct indexes *indexes)
{
    free(indexes->main);
    strvec_release(&indexes->extras);
    free(indexes->ca_file);
    *indexes = (struct indexes){0};
}

void indexes_in_order(const struct indexes *indexes, struct strvec *urls)
{
    strvec_extend(urls, &indexes->extras);
    strvec_push(urls, indexes->main ? indexes->main : PUBLIC_INDEX);
}
