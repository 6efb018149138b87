#include "lib/compile/view.h"

#include <errno.h>
#include <string.h>

#include "lib/base/file.h"
#include "lib/base/mem.h"
#include "lib/base/nofollow.h"
#include "lib/base/path.h"
#include "lib/base/str.h"

/* The topmost mount that holds the path. `on_the_way` is set if one above that lies within it. */
static const struct mount *find_mount(const struct sandbox *sandbox, const char *path,
                                      bool *on_the_way)
{
    *on_the_way = false;
    for (size_t i = sandbox->count; i-- > 0;) {
        const struct mount *mount = &sandbox->mounts[i];
        if (path_within(path, mount->path))
            return mount;
        *on_the_way |= path_within(mount->path, path) != NULL;
    }
    return NULL;
}

static char *source_of(const struct mount *mount, const char *path)
{
    if (!mount || mount->kind == MOUNT_SYMLINK || mount->kind == MOUNT_HIDDEN)
        return NULL;
    return path_join(mount->source, path_within(path, mount->path));
}

char *view_real_path(const struct view *view, const char *path)
{
    bool on_the_way;
    if (view->sandbox)
        return source_of(find_mount(view->sandbox, path, &on_the_way), path);
    const char *rest = view->masked ? path_within(path, view->masked) : NULL;
    return rest ? path_join(view->unmasked, rest) : xstrdup(path);
}

static bool stat_real(const char *real, struct stat *st, char **target)
{
    if (!real) {
        errno = ENOENT;
        return false;
    }
    return lstat(real, st) == 0 && (!S_ISLNK(st->st_mode) || (*target = file_read_link(real)));
}

bool view_stat(const struct view *view, const char *path, struct stat *st, char **target)
{
    if (!view->sandbox) {
        AUTO_FREE char *unmasked = view->masked ? view_real_path(view, path) : NULL;
        return stat_real(unmasked ?: path, st, target);
    }

    bool on_the_way;
    const struct mount *mount = find_mount(view->sandbox, path, &on_the_way);
    if (mount && mount->kind == MOUNT_SYMLINK && str_equal(mount->path, path)) {
        *st = (struct stat){.st_mode = S_IFLNK};
        *target = xstrdup(mount->source);
        return true;
    }
    AUTO_FREE char *real = source_of(mount, path);
    /* The build may have put a symlink in the place of a folder on the way. */
    bool writable = mount && mount->kind == MOUNT_WRITE;
    if (writable ? nofollow_stat(real, st, target) : stat_real(real, st, target))
        return true;
    /* The sandbox makes the folders that lead to a mount. */
    *st = (struct stat){.st_mode = S_IFDIR};
    return on_the_way;
}

bool view_list(const struct view *view, const char *path, struct strvec *names, struct error *err)
{
    AUTO_FREE char *real = view_real_path(view, path);
    const struct sandbox *sandbox = view->sandbox;
    for (size_t i = 0; sandbox && i < sandbox->count; i++) {
        const char *rest = path_within(sandbox->mounts[i].path, path);
        if (rest && rest[0] && sandbox->mounts[i].kind != MOUNT_HIDDEN)
            strvec_take(names, xstrndup(rest, strcspn(rest, "/")));
    }
    if (real && (!names->count || dir_exists(real)) && !dir_list(real, names, err))
        return false;
    strvec_sort(names);
    for (size_t i = names->count; i-- > 1;)
        if (str_equal(names->items[i], names->items[i - 1]))
            strvec_remove(names, i);
    return true;
}

bool view_is_kernel_path(const struct view *view, const char *path)
{
    /* People build in /dev/shm. Each sandbox has one of its own. */
    if (!view->sandbox && path_within(path, "/dev/shm"))
        return false;
    return path_within(path, "/proc") || path_within(path, "/dev") || path_within(path, "/sys");
}

bool view_within(const struct view *view, const char *path, const char *const *dirs)
{
    for (; dirs && *dirs; dirs++) {
        if (!path_within(path, *dirs))
            continue;
        bool on_the_way;
        const struct mount *mount =
            view->sandbox ? find_mount(view->sandbox, path, &on_the_way) : NULL;
        if (!mount || strlen(mount->path) <= strlen(*dirs))
            return true;
    }
    return false;
}
