/*
 * A path that does not start at $ORIGIN names a folder of the build, such as CUDA's stubs, and on
 * a user's machine nothing or something else.
 */
#include <sys/stat.h>

#include "lib/base/file.h"
#include "lib/base/mem.h"
#include "lib/base/path.h"
#include "lib/base/str.h"
#include "lib/wheel/steps.h"

/* What follows $ORIGIN, or NULL. */
static const char *from_origin(const char *entry)
{
    const char *rest = str_after(entry, "$ORIGIN") ?: str_after(entry, "${ORIGIN}");
    return rest && (!*rest || *rest == '/') ? rest : NULL;
}

static void add_folder_parts(struct strvec *parts, const char *file)
{
    strvec_split(parts, file, "/");
    strvec_remove(parts, parts->count - 1);
}

/* The installed path of the file `name`, in the folder that this entry of `from` leads to. */
static char *follow(const char *from, const char *entry, const char *name)
{
    AUTO(strvec) parts = {0};
    AUTO(strvec) steps = {0};
    add_folder_parts(&parts, from);
    strvec_split(&steps, from_origin(entry), "/");
    for (size_t i = 0; i < steps.count; i++) {
        if (str_equal(steps.items[i], "..") && parts.count)
            strvec_remove(&parts, parts.count - 1);
        else if (!str_equal(steps.items[i], "."))
            strvec_push(&parts, steps.items[i]);
    }
    strvec_push(&parts, name);
    return strvec_join(&parts, "/");
}

static bool reaches(const struct audit *audit, const struct native *native, const char *library)
{
    for (size_t i = 0; i < native->runpath.count; i++) {
        AUTO_FREE char *path =
            follow(installed_path(native->name), native->runpath.items[i], library);
        for (size_t j = 0; j < audit->count; j++)
            if (str_equal(installed_path(audit->natives[j]->name), path))
                return true;
    }
    return false;
}

static char *entry_between(const char *from, const char *to)
{
    AUTO(strvec) here = {0};
    AUTO(strvec) there = {0};
    add_folder_parts(&here, from);
    add_folder_parts(&there, to);
    size_t same = 0;
    while (same < here.count && same < there.count &&
           str_equal(here.items[same], there.items[same]))
        same++;
    AUTO(strbuf) entry = {0};
    strbuf_add_str(&entry, "$ORIGIN");
    for (size_t i = same; i < here.count; i++)
        strbuf_add_str(&entry, "/..");
    for (size_t i = same; i < there.count; i++)
        strbuf_addf(&entry, "/%s", there.items[i]);
    return strbuf_detach(&entry);
}

/* The build may have found the wheel's own libraries by a path that is now gone. */
static bool lead_to_bundled(const struct audit *audit, struct native *native)
{
    const char *from = installed_path(native->name);
    size_t before = native->runpath.count;
    for (size_t i = 0; from && i < native->binary.needed.count; i++) {
        const char *name = native->binary.needed.items[i];
        const struct native *library = audit_find_library(audit, name);
        const char *to = library ? installed_path(library->name) : NULL;
        if (to && !strchr(to, ':') && !reaches(audit, native, name))
            strvec_take(&native->runpath, entry_between(from, to));
    }
    return native->runpath.count > before;
}

/* Only patchelf can make room for a longer one. It holds the whole file in memory. */
static bool grow(const struct audit *audit, const struct native *native, const char *runpath,
                 struct error *err)
{
    AUTO_FREE char *program = path_search("patchelf", getenv("PATH") ?: "");
    if (!program) {
        error_set(err, ERROR_SYSTEM, "%s needs a longer RUNPATH, and there is no patchelf",
                  native->name);
        return error_hint(err, "install patchelf on the workers that drive builds");
    }
    /* It gets a folder of its own, and what it leaves there is not trusted to be a file. */
    AUTO_TEMP_DIR char *dir = dir_make_temp(audit->contents->dir, "patchelf-", err);
    if (!dir)
        return false;
    AUTO_FREE char *file = path_join(dir, "binary");
    const struct pack_options *options = audit->options;
    AUTO(process) tool = {.merge_output = true, .cancel = options->cancel};
    STRVEC_PUSH(&tool.argv, program, native->binary.old_rpath ? "--force-rpath" : NULL);
    STRVEC_PUSH(&tool.argv, "--set-rpath", runpath, file);
    if (rename(native->file, file) != 0)
        return error_errno(err, "moving %s", native->name);
    if (!options->run_tool(options->context, dir, &tool, err))
        return false;
    struct stat st;
    if (tool.status != 0 || lstat(file, &st) != 0 || !S_ISREG(st.st_mode))
        return error_set(err, ERROR_PACKAGE, "patchelf cannot change %s: %.300s", native->name,
                         strbuf_str(&tool.out));
    return rename(file, native->file) == 0 || error_errno(err, "moving %s", native->name);
}

static bool is_stubs(const char *entry)
{
    AUTO(strvec) parts = {0};
    strvec_split(&parts, entry, "/");
    return parts.count && str_equal(parts.items[parts.count - 1], "stubs");
}

bool audit_runpath(const struct audit *audit, struct native *native, struct error *err)
{
    const struct binary *binary = &native->binary;
    AUTO(strvec) entries = {0};
    strvec_split(&entries, binary->runpath ?: "", ":");
    for (size_t i = 0; i < entries.count; i++) {
        const char *entry = entries.items[i];
        bool keep = from_origin(entry) && !is_stubs(entry);
        strvec_push(keep ? &native->runpath : &native->runpath_removed, entry);
    }
    bool added = (native->entry || native->runpath_removed.count) && lead_to_bundled(audit, native);
    AUTO_FREE char *runpath = strvec_join(&native->runpath, ":");
    if (!added && (!binary->runpath || str_equal(runpath, binary->runpath)))
        return true;
    if (!*runpath || strlen(runpath) < binary->runpath_room)
        return binary_overwrite_runpath(native->file, binary, runpath, err);
    /* First without the old one, which patchelf would blot out with the names that it shares. */
    return (!binary->runpath || binary_overwrite_runpath(native->file, binary, "", err)) &&
           grow(audit, native, runpath, err);
}
