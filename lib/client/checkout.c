#include "lib/client/checkout.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/path.h"

static bool cannot_make(const struct checkout *checkout, const char *path, struct error *err)
{
    if (errno == EEXIST)
        return error_set(err, ERROR_INVALID,
                         "%s must be a folder, but the tree has no folder there", path);
    return error_errno(err, "making %s/%s", checkout->dir, path);
}

bool checkout_is_writable(const struct checkout *checkout, const char *path)
{
    for (size_t i = 0; checkout->writable && i < checkout->writable->count; i++) {
        const char *folder = checkout->writable->items[i];
        if (!folder[0] || path_within(path, folder))
            return true;
    }
    return false;
}

static bool copy_file(const char *stored, int dir_fd, const struct tree_entry *entry)
{
    mode_t mode = entry->executable ? 0755 : 0644;
    struct stat st;
    AUTO_CLOSE int from = open(stored, O_RDONLY | O_CLOEXEC);
    if (from < 0 || fstat(from, &st) != 0)
        return false;
    AUTO_CLOSE int to = openat(dir_fd, entry->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (to < 0)
        return false;
    ssize_t moved;
    while ((moved = TEMP_FAILURE_RETRY(sendfile(to, from, NULL, 1 << 30))) > 0)
        continue;
    struct timespec mtime = entry->mtime ? (struct timespec){entry->mtime} : st.st_mtim;
    return moved == 0 && fchmod(to, mode) == 0 &&
           futimens(to, (struct timespec[]){mtime, mtime}) == 0;
}

static bool make_file(const struct checkout *checkout, int dir_fd, const struct tree_entry *entry,
                      struct error *err)
{
    bool copy = entry->mtime || checkout->mtime || checkout_is_writable(checkout, entry->path);
    AUTO_FREE char *stored = client_locate(checkout->client, &entry->digest,
                                           entry->executable && !copy, checkout->cancel, err);
    if (!stored)
        return false;
    /* A link fails when the file has too many, lies on another disk, or may not have any. */
    return (!copy && linkat(AT_FDCWD, stored, dir_fd, entry->path, 0) == 0) ||
           copy_file(stored, dir_fd, entry) || cannot_make(checkout, entry->path, err);
}

static bool make_entries(const struct checkout *checkout, int dir_fd, const struct tree *tree,
                         enum tree_kind kind, struct error *err)
{
    for (const struct tree_entry *entry = tree->entries; entry < tree->entries + tree->count;
         entry++) {
        if (entry->kind != kind)
            continue;
        if (kind == TREE_FILE) {
            if (!cancel_check(checkout->cancel, err) || !make_file(checkout, dir_fd, entry, err))
                return false;
        } else if (kind == TREE_DIR ? mkdirat(dir_fd, entry->path, 0755) != 0
                                    : symlinkat(entry->target, dir_fd, entry->path) != 0) {
            return cannot_make(checkout, entry->path, err);
        }
    }
    return true;
}

static bool make_folders(const struct checkout *checkout, struct error *err)
{
    for (size_t i = 0; checkout->folders && i < checkout->folders->count; i++) {
        AUTO_FREE char *path = path_join(checkout->dir, checkout->folders->items[i]);
        if (!dir_make(path, err))
            return false;
    }
    return true;
}

static bool set_mtimes(const struct checkout *checkout, int dir_fd, const struct tree *tree,
                       struct error *err)
{
    const struct timespec times[] = {{*checkout->mtime}, {*checkout->mtime}};
    for (size_t i = 0; i <= tree->count; i++) {
        const char *path = i < tree->count ? tree->entries[i].path : ".";
        if (utimensat(dir_fd, path, times, AT_SYMLINK_NOFOLLOW) != 0)
            return cannot_make(checkout, path, err);
    }
    return true;
}

bool checkout_entries(const struct checkout *checkout, const struct tree *tree, struct error *err)
{
    AUTO_CLOSE int dir_fd = mkdir(checkout->dir, 0755) == 0
                                ? open(checkout->dir, O_PATH | O_DIRECTORY | O_CLOEXEC)
                                : -1;
    if (dir_fd < 0)
        return error_errno(err, "making %s", checkout->dir);
    return make_entries(checkout, dir_fd, tree, TREE_DIR, err) && make_folders(checkout, err) &&
           make_entries(checkout, dir_fd, tree, TREE_FILE, err) &&
           make_entries(checkout, dir_fd, tree, TREE_SYMLINK, err) &&
           (!checkout->mtime || set_mtimes(checkout, dir_fd, tree, err));
}

bool checkout_tree(const struct checkout *checkout, const struct digest *root, struct error *err)
{
    AUTO(tree) tree = {0};
    return client_read_tree(checkout->client, root, &tree, checkout->cancel, err) &&
           client_download_files(checkout->client, &tree, checkout->cancel, err) &&
           checkout_entries(checkout, &tree, err);
}
