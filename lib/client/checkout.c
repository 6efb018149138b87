#include "lib/client/checkout.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/path.h"
#include "lib/base/watchdog.h"
#include "lib/client/fetch.h"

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

/* `links` may be NULL. */
static bool copy_file(const struct checkout *checkout, const struct tree_entry *entry,
                      const char *path, struct links *links, struct error *err)
{
    mode_t mode = entry->executable ? 0755 : 0644;
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0)
        return cannot_make(checkout, entry->path, err);
    if (!fetch_to_fd(checkout->client, &entry->digest, fd, checkout->cancel, err))
        return error_wrap(err, "making %s", path);
    struct timespec mtime = {entry->mtime ?: STORE_MTIME};
    struct stat st;
    if (fchmod(fd, mode) != 0 || futimens(fd, (struct timespec[]){mtime, mtime}) != 0 ||
        fstat(fd, &st) != 0)
        return cannot_make(checkout, entry->path, err);
    if (links)
        links_add_copy(links, path, &st);
    return true;
}

static bool needs_copy(const struct checkout *checkout, const struct tree_entry *entry)
{
    return !checkout->links || entry->mtime || checkout->mtime ||
           checkout_is_writable(checkout, entry->path);
}

bool checkout_fits(const struct checkout *checkout, const struct tree *tree, struct error *err)
{
    const struct watchdog *watchdog = cancel_watchdog(checkout->cancel);
    uint64_t bytes = 0;
    for (size_t i = 0; watchdog && i < tree->count; i++) {
        const struct tree_entry *entry = &tree->entries[i];
        if (entry->kind == TREE_FILE && needs_copy(checkout, entry))
            bytes += entry->digest.size;
        if (watchdog_is_past(watchdog, LIMIT_DISK, bytes))
            return limit_error(err, "the copy of its input files", LIMIT_DISK,
                               watchdog->limits.of[LIMIT_DISK]);
    }
    return true;
}

static bool make_file(const struct checkout *checkout, const struct tree_entry *entry,
                      struct error *err)
{
    AUTO_FREE char *path = path_join(checkout->dir, entry->path);
    bool writable = checkout_is_writable(checkout, entry->path);
    struct links *links = writable && checkout->skips_writable ? NULL : checkout->links;
    if (needs_copy(checkout, entry))
        return copy_file(checkout, entry, path, links, err);
    AUTO_FREE char *stored =
        client_locate(checkout->client, &entry->digest, entry->executable, checkout->cancel, err);
    return stored &&
           (links_add(links, client_store(checkout->client), &entry->digest, stored, path) ||
            copy_file(checkout, entry, path, links, err));
}

static bool make_entries(const struct checkout *checkout, int dir_fd, const struct tree *tree,
                         enum tree_kind kind, struct error *err)
{
    for (const struct tree_entry *entry = tree->entries; entry < tree->entries + tree->count;
         entry++) {
        if (entry->kind != kind)
            continue;
        if (kind == TREE_FILE) {
            if (!cancel_check(checkout->cancel, err) || !make_file(checkout, entry, err))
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
        if (i < tree->count && tree->entries[i].mtime)
            continue;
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
           checkout_fits(checkout, &tree, err) &&
           client_download_files(checkout->client, &tree, checkout->cancel, err) &&
           checkout_entries(checkout, &tree, err);
}
