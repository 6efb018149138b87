/*
 * A wheel cannot hold symlinks, so backends turn libx.so -> libx.so.1 -> libx.so.1.0 into three
 * copies, or keep one under a name that no binary asks for.
 */
#include "lib/base/file.h"
#include "lib/base/mem.h"
#include "lib/base/path.h"
#include "lib/base/str.h"
#include "lib/wheel/library.h"
#include "lib/wheel/steps.h"

static bool is_drivers(const struct native *native)
{
    const char *name = native->binary.soname ?: path_base(native->name);
    return library_origin(name) & LIBRARY_DRIVER;
}

/* As "libx.so", or as "libx" for code that adds the ending itself; but not within "libx.so.1". */
static bool text_names(const struct strbuf *text, const char *name)
{
    size_t length = strlen(name), stem = str_ends(name, ".so") ? length - 3 : length;
    const char *end = strbuf_str(text) + text->length;
    for (const char *at = strbuf_str(text); (at = memmem(at, end - at, name, stem)); at++) {
        const char *after = at + (str_starts(at, name) ? length : stem);
        if (*after == '"' || *after == '\'')
            return true;
    }
    return false;
}

static bool python_names(const struct audit *audit, const char *name)
{
    for (size_t i = 0; i < audit->contents->count; i++) {
        const struct member *member = &audit->contents->members[i];
        AUTO(strbuf) text = {0};
        struct error too_large;
        if (str_ends(member->name, ".py") && file_read(member->file, 16 << 20, &text, &too_large) &&
            text_names(&text, name))
            return true;
    }
    return false;
}

/* Whether one is the other with more of a version at its end. */
static bool are_aliases(const char *a, const char *b)
{
    const char *rest = str_after(a, b) ?: str_after(b, a);
    return rest && *rest == '.';
}

static void give_needed_name(struct audit *audit, struct native *native, const struct map *needed)
{
    const char *soname = native->binary.soname, *name = path_base(native->name);
    if (!soname || !map_has(needed, soname) || map_has(needed, name) || strchr(soname, '/') ||
        !is_library_name(soname) || !are_aliases(name, soname) ||
        audit_find_library(audit, soname) || python_names(audit, name))
        return;
    char *renamed = str_format("%.*s%s", (int)(name - native->name), native->name, soname);
    audit_warn(audit, "%s is now %s, the name by which it is needed", native->name, soname);
    struct member *member = contents_find(audit->contents, native->name);
    free(member->name);
    free(native->name);
    free(MOVE(native->module));
    member->name = renamed;
    native->name = xstrdup(renamed);
    native->entry = false;
}

static const struct native *needed_twin(const struct audit *audit, const struct native *native,
                                        const struct map *needed)
{
    for (size_t i = 0; i < audit->count; i++) {
        const struct native *twin = audit->natives[i];
        if (digest_equal(&twin->digest, &native->digest) && are_aliases(twin->name, native->name) &&
            map_has(needed, path_base(twin->name)))
            return twin;
    }
    return NULL;
}

static void remove_alias(struct audit *audit, const struct native *native, const struct map *needed)
{
    const char *name = path_base(native->name);
    const struct native *twin = needed_twin(audit, native, needed);
    if (!twin || !is_library_name(name) || native->binary.python_module)
        return;
    if (map_has(needed, name) || python_names(audit, name) ||
        (native->module && strvec_contains(&audit->options->modules, native->module))) {
        audit_warn(audit, "%s and %s are one library, which may be loaded twice", native->name,
                   twin->name);
        return;
    }
    AUTO_FREE char *why = str_format("it is a copy of %s", path_base(twin->name));
    audit_remove(audit, native->name, why);
}

bool audit_bundled(struct audit *audit, struct error *err)
{
    AUTO(map) needed = {0};
    for (size_t i = audit->count; i--;) {
        const struct native *native = audit->natives[i];
        for (size_t j = 0; j < native->binary.needed.count; j++)
            map_put(&needed, native->binary.needed.items[j], NULL);
        if (is_drivers(native))
            audit_remove(audit, native->name, "it must come from the user's GPU driver");
    }
    struct cancel *cancel = audit->options->cancel;
    for (size_t i = audit->count; i-- && !cancel_fired(cancel);)
        give_needed_name(audit, audit->natives[i], &needed);
    for (size_t i = audit->count; i-- && !cancel_fired(cancel);)
        remove_alias(audit, audit->natives[i], &needed);
    return cancel_check(cancel, err);
}
