#include "coordinator/manifest.h"

#include "coordinator/report.h"
#include "lib/base/mem.h"
#include "lib/base/str.h"
#include "lib/base/version.h"
#include "lib/index/entry.h"
#include "lib/recipe/url.h"

/* The members of a spec that change nothing in a wheel, or are paths on the submitter's machine. */
static const char *const NO_SETTINGS[] = {
    "format",        "name",        "provenance",   "refresh",      "verify",
    "cuda_home",     "like",        "check",        "check_script", "check_requires",
    "check_timeout", "require_gpu", "without_cargo"};

static const char *const SECRET_WORDS[] = {"token", "secret", "passw", "key", "credential", "auth"};

/* How the tokens of GitHub, GitLab, Hugging Face and the package index begin. */
static const char *const TOKEN_STARTS[] = {"ghp_",        "gho_",   "ghs_", "ghu_",
                                           "github_pat_", "glpat-", "hf_",  "pypi-"};

static bool holds_token(const char *value)
{
    AUTO(strvec) words = {0};
    strvec_split(&words, value, " \t\n=:,;\"'");
    for (size_t i = 0; i < words.count; i++)
        for (size_t j = 0; j < COUNT_OF(TOKEN_STARTS); j++)
            if (strlen(str_after(words.items[i], TOKEN_STARTS[j]) ?: "") >= 20)
                return true;
    return false;
}

static bool names_secret(const char *name)
{
    AUTO(strvec) words = {0};
    strvec_split(&words, name, "_-.");
    bool found = strvec_contains(&words, "PAT") || strvec_contains(&words, "pat");
    for (size_t i = 0; i < COUNT_OF(SECRET_WORDS); i++)
        found |= strcasestr(name, SECRET_WORDS[i]) != NULL;
    return found;
}

static void withhold_secrets(json_t *assignments)
{
    size_t i;
    json_t *assignment;
    json_array_foreach (assignments, i, assignment) {
        const char *text = json_string_value(assignment) ?: "";
        AUTO_FREE char *name = xstrndup(text, strcspn(text, "="));
        if (names_secret(name) || holds_token(text + strlen(name)))
            json_array_set_new(assignments, i, json_sprintf("%s=(withheld)", name));
    }
}

/* Signed links and private downloads carry their tokens there. */
static void drop_queries(char *text)
{
    while ((text = strstr(text, "://"))) {
        text += strcspn(text, "?# \t\n\"'");
        if (*text != '?')
            continue;
        const char *rest = text + strcspn(text, "# \t\n\"'");
        memmove(text, rest, strlen(rest) + 1);
    }
}

static void scrub_urls(json_t *value)
{
    if (json_is_string(value)) {
        AUTO_FREE char *text = xstrdup(json_string_value(value));
        url_scrub(text);
        drop_queries(text);
        json_string_set(value, text);
    }
    size_t i;
    const char *key;
    json_t *child;
    json_array_foreach (value, i, child)
        scrub_urls(child);
    json_object_foreach (value, key, child)
        scrub_urls(child);
}

char *manifest_text(const json_t *entry, json_t *spec, const json_t *report, const json_t *audit)
{
    AUTO_JSON *shared =
        json_pack("{si ss sO sO? sO? sO? sO? sO? sO? sO? so}", "format", 1, "wheelfarm",
                  WHEELFARM_VERSION, "wheel", entry, "recipe", json_object_get(spec, "name"),
                  "source", json_object_get(spec, "provenance"), "settings", spec, "environment",
                  json_object_get(report, "environment"), "lock", json_object_get(audit, "lock"),
                  "toolchain", json_object_get(audit, "toolchain"), "audit",
                  json_object_get(report, "audit"), "checks", report_checks(report));
    AUTO_JSON *manifest = json_deep_copy(shared);
    json_t *settings = json_object_get(manifest, "settings");
    for (size_t i = 0; i < COUNT_OF(NO_SETTINGS); i++)
        json_object_del(settings, NO_SETTINGS[i]);
    withhold_secrets(json_object_get(settings, "env"));
    withhold_secrets(json_object_get(settings, "settings"));
    scrub_urls(manifest);
    return entry_manifest_text(manifest, json_object_get(report, "check"));
}
