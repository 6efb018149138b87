/*
 * On disk:
 *   layout         the version of this arrangement; its lock orders store_open() calls
 *   blobs/AB/HEX   a blob, read-only, with STORE_MTIME; HEX.x is its executable copy
 *   incoming/NAME  one open store's unfinished files, locked for as long as it is open
 */
#include "lib/store/store.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/lock.h"
#include "lib/base/map.h"
#include "lib/base/path.h"
#include "lib/base/str.h"
#include "lib/store/sync.h"

static const char LAYOUT[] = "1\n";

enum {
    MAX_CHECKED = 1 << 18, /* about 50 MB; past it, files are checked again */
};

struct store {
    enum store_mode mode;
    char *blobs, *incoming;
    int incoming_lock;
    atomic_ulong next_temp;
    pthread_mutex_t mutex;
    struct map checked; /* a blob's file name, to the ino_t whose bytes were found right */
};

struct upload {
    struct store *store;
    struct digest declared;
    bool executable;
    struct hasher hasher;
    char *temp_path; /* NULL once it is in the store */
    int fd;
    ino_t inode;
};

static bool check_layout(int fd, const char *dir, struct error *err)
{
    AUTO(strbuf) found = {0};
    if (!fd_read_all(fd, 4096, &found, err))
        return error_wrap(err, "%s/layout", dir);
    if (found.length == 0)
        return fd_write_all(fd, LAYOUT, strlen(LAYOUT), err);
    if (str_equal(found.data, LAYOUT))
        return true;
    error_set(err, ERROR_INVALID,
              "the store in %s has layout %.20s, which this release cannot read", dir,
              str_trim(found.data));
    return error_hint(err, "use a newer Wheelfarm, or another FARM_HOME");
}

static int lock_folder(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0 ? MOVE_FD(fd) : -1;
}

/* Clears away what dead processes left, and takes a folder of our own. */
static bool open_incoming(struct store *store, const char *dir, struct error *err)
{
    AUTO_FREE char *parent = path_join(dir, "incoming");
    AUTO(strvec) names = {0};
    if (!dir_make(parent, err) || !dir_list(parent, &names, err))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *path = path_join(parent, names.items[i]);
        AUTO_CLOSE int abandoned = lock_folder(path);
        if (abandoned >= 0 && !dir_remove(path, err))
            return false;
    }
    if (!(store->incoming = dir_make_temp(parent, "", err)))
        return false;
    store->incoming_lock = lock_folder(store->incoming);
    return store->incoming_lock >= 0 || error_errno(err, "locking %s", store->incoming);
}

struct store *store_open(const char *dir, enum store_mode mode, struct error *err)
{
    AUTO_PTR(store) store = NEW(struct store);
    *store = (struct store){.mode = mode,
                            .blobs = path_join(dir, "blobs"),
                            .incoming_lock = -1,
                            .mutex = PTHREAD_MUTEX_INITIALIZER,
                            .checked.free_value = free};
    AUTO_FREE char *layout = path_join(dir, "layout");
    AUTO_CLOSE int lock = dir_make(dir, err) ? file_lock(layout, true, err) : -1;
    if (lock < 0 || !check_layout(lock, dir, err) || !dir_make(store->blobs, err) ||
        !open_incoming(store, dir, err))
        return NULL;

    AUTO(strvec) made = {0};
    STRVEC_PUSH(&made, layout, dir);
    strvec_take(&made, path_join(dir, ".."));
    return mode == STORE_CACHE || sync_paths(&made, err) ? MOVE(store) : NULL;
}

void store_free(struct store *store)
{
    if (!store)
        return;
    auto_temp_dir(&store->incoming);
    auto_close(&store->incoming_lock);
    map_release(&store->checked);
    free(store->blobs);
    free(store);
}

static char *blob_path(const struct store *store, const struct digest *digest, bool executable)
{
    return str_format("%s/%.2s/%s%s", store->blobs, digest->hex, digest->hex,
                      executable ? ".x" : "");
}

static bool is_empty_blob(const struct digest *digest)
{
    if (digest->size)
        return false;
    struct digest empty = digest_of("", 0);
    return digest_equal(digest, &empty);
}

static bool has_file(const char *path, const struct digest *digest, struct stat *st)
{
    return stat(path, st) == 0 && S_ISREG(st->st_mode) && (uint64_t)st->st_size == digest->size;
}

bool store_has(struct store *store, const struct digest *digest)
{
    AUTO_FREE char *path = blob_path(store, digest, false);
    struct stat st;
    return is_empty_blob(digest) || has_file(path, digest, &st);
}

static void note_checked(struct store *store, const char *path, ino_t inode)
{
    ino_t *value = NEW(ino_t);
    *value = inode;
    LOCK(&store->mutex);
    if (store->checked.count >= MAX_CHECKED)
        map_release(&store->checked);
    map_put(&store->checked, path_base(path), value);
}

/* A write through a hard link moves the mtime, so such a file counts as unchecked. */
static bool was_checked(struct store *store, const char *path, const struct stat *st)
{
    LOCK(&store->mutex);
    const ino_t *inode = map_get(&store->checked, path_base(path));
    return inode && *inode == st->st_ino && st->st_mtime == STORE_MTIME;
}

static bool not_found(const struct digest *digest, struct error *err)
{
    return error_set(err, ERROR_NOT_FOUND, "the store has no blob %s", digest_text(digest).text);
}

/* Intact bytes of another size mean that the question was wrong, and the file is kept. */
static bool check_file(const char *path, const struct digest *wanted, const struct digest *actual,
                       struct error *err)
{
    if (str_equal(wanted->hex, actual->hex))
        return wanted->size == actual->size || not_found(wanted, err);
    unlink(path);
    return error_set(err, ERROR_CORRUPT, "blob %s was damaged on disk, and has been removed",
                     digest_text(wanted).text);
}

bool store_read(struct store *store, const struct digest *digest, struct strbuf *out,
                struct error *err)
{
    size_t start = out->length;
    strbuf_add(out, "", 0);
    if (is_empty_blob(digest))
        return true;
    AUTO_FREE char *path = blob_path(store, digest, false);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat st;
    if (fd < 0 || fstat(fd, &st) != 0)
        return errno == ENOENT ? not_found(digest, err) : error_errno(err, "%s", path);

    struct digest actual;
    if ((uint64_t)st.st_size != digest->size)
        return digest_of_fd(fd, &actual, err) && check_file(path, digest, &actual, err) &&
               not_found(digest, err);
    char *bytes = strbuf_reserve(out, digest->size);
    size_t length = 0;
    ssize_t got;
    while ((got = TEMP_FAILURE_RETRY(read(fd, bytes + length, digest->size - length))) > 0)
        length += (size_t)got;
    bool ok = got == 0 || error_errno(err, "reading %s", path);
    actual = digest_of(bytes, length);
    ok = ok && check_file(path, digest, &actual, err);
    strbuf_set_length(out, ok ? start + length : start);
    return ok;
}

struct upload *upload_new(struct store *store, const struct digest *declared, struct error *err)
{
    AUTO_PTR(upload) upload = NEW(struct upload);
    upload->store = store;
    upload->declared = *declared;
    upload->temp_path = str_format("%s/%lu", store->incoming, store->next_temp++);
    upload->fd = open(upload->temp_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (upload->fd >= 0)
        return MOVE(upload);
    error_errno(err, "making %s", upload->temp_path);
    return NULL;
}

void upload_free(struct upload *upload)
{
    if (!upload)
        return;
    auto_close(&upload->fd);
    if (upload->temp_path)
        unlink(upload->temp_path);
    hasher_release(&upload->hasher);
    free(upload->temp_path);
    free(upload);
}

static bool mismatch(const struct digest *declared, struct error *err)
{
    return error_set(err, ERROR_INVALID, "the bytes given for blob %s do not match that digest",
                     digest_text(declared).text);
}

bool upload_add(struct upload *upload, const void *data, size_t length, struct error *err)
{
    if (length > upload->declared.size - upload->hasher.size)
        return mismatch(&upload->declared, err);
    hasher_add(&upload->hasher, data, length);
    return fd_write_all(upload->fd, data, length, err) ||
           error_wrap(err, "storing %s", upload->temp_path);
}

static bool upload_add_file(struct upload *upload, const char *path, struct error *err)
{
    /* Without O_NONBLOCK, a file that has become a pipe would hold us for ever. */
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, "%s", path);
    char chunk[64 << 10];
    ssize_t got;
    while ((got = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof(chunk)))) > 0)
        if (!upload_add(upload, chunk, (size_t)got, err))
            return error_wrap(err, "%s", path);
    return got == 0 || error_errno(err, "reading %s", path);
}

static bool set_fixed_metadata(int fd, bool executable)
{
    const struct timespec times[] = {{.tv_sec = STORE_MTIME}, {.tv_sec = STORE_MTIME}};
    return fchmod(fd, executable ? 0555 : 0444) == 0 && futimens(fd, times) == 0;
}

/* Checks the bytes, and closes the file. */
static bool upload_seal(struct upload *upload, struct error *err)
{
    struct digest actual = hasher_finish(&upload->hasher);
    if (!digest_equal(&actual, &upload->declared))
        return mismatch(&upload->declared, err);
    struct stat st;
    if (!set_fixed_metadata(upload->fd, upload->executable) || fstat(upload->fd, &st) != 0)
        return error_errno(err, "storing %s", upload->temp_path);
    upload->inode = st.st_ino;
    return close(MOVE_FD(upload->fd)) == 0 || error_errno(err, "storing %s", upload->temp_path);
}

/* A file that is there already stays, since someone may be about to link to it. */
static bool upload_rename(struct upload *upload, struct error *err)
{
    AUTO_FREE char *path = blob_path(upload->store, &upload->declared, upload->executable);
    int result = renameat2(AT_FDCWD, upload->temp_path, AT_FDCWD, path, RENAME_NOREPLACE);
    if (result != 0) {
        struct stat st;
        if (has_file(path, &upload->declared, &st))
            return true;
        AUTO_FREE char *folder = path_dir(path);
        if (!dir_make(folder, err))
            return false;
        result = renameat2(AT_FDCWD, upload->temp_path, AT_FDCWD, path, RENAME_NOREPLACE);
        if (result != 0 && has_file(path, &upload->declared, &st))
            return true;
    }
    if (result != 0 && rename(upload->temp_path, path) != 0)
        return error_errno(err, "storing %s", path);
    free(MOVE(upload->temp_path));
    note_checked(upload->store, path, upload->inode);
    return true;
}

/* Sealed uploads that enter the store together. */
struct batch {
    struct upload **uploads;
    size_t count;
    bool folders[256]; /* those to sync, by a digest's first byte */
};

static void batch_release(struct batch *batch)
{
    for (size_t i = 0; i < batch->count; i++)
        upload_free(batch->uploads[i]);
    free(batch->uploads);
}

static void batch_note_folder(struct batch *batch, const struct digest *digest)
{
    const char name[] = {digest->hex[0], digest->hex[1], '\0'};
    batch->folders[(unsigned char)strtoul(name, NULL, 16)] = true;
}

static bool batch_commit(struct store *store, const struct batch *batch, struct error *err)
{
    AUTO(strvec) files = {0};
    AUTO(strvec) folders = {0};
    if (store->mode == STORE_DURABLE) {
        for (size_t i = 0; i < batch->count; i++)
            strvec_push(&files, batch->uploads[i]->temp_path);
        for (size_t i = 0; i < COUNT_OF(batch->folders); i++)
            if (batch->folders[i])
                strvec_pushf(&folders, "%s/%02zx", store->blobs, i);
        if (folders.count)
            strvec_push(&folders, store->blobs);
    }
    if (!sync_paths(&files, err))
        return false;
    for (size_t i = 0; i < batch->count; i++)
        if (!upload_rename(batch->uploads[i], err))
            return false;
    return sync_paths(&folders, err);
}

bool upload_commit(struct upload *upload, struct error *err)
{
    struct batch batch = {.uploads = &upload, .count = 1};
    batch_note_folder(&batch, &upload->declared);
    return upload_seal(upload, err) && batch_commit(upload->store, &batch, err);
}

static bool batch_add(struct store *store, struct batch *batch, const struct blob *blob,
                      struct error *err)
{
    struct upload *upload = upload_new(store, &blob->digest, err);
    if (!upload)
        return false;
    *ARRAY_PUSH(batch->uploads, batch->count) = upload;
    if (!blob->path)
        return upload_add(upload, blob->data, blob->digest.size, err) && upload_seal(upload, err);
    return upload_add_file(upload, blob->path, err) &&
           (upload_seal(upload, err) || error_wrap(err, "%s", blob->path));
}

bool store_put(struct store *store, const struct blob_list *blobs, struct error *err)
{
    AUTO(batch) batch = {0};
    AUTO(map) seen = {0};
    for (size_t i = 0; i < blobs->count; i++) {
        const struct blob *blob = &blobs->items[i];
        struct digest_text name = digest_text(&blob->digest);
        if (is_empty_blob(&blob->digest) || map_has(&seen, name.text))
            continue;
        map_put(&seen, name.text, NULL);
        /* Even if it is there: whoever put it may not have synced its folder yet. */
        batch_note_folder(&batch, &blob->digest);
        if (!store_has(store, &blob->digest) && !batch_add(store, &batch, blob, err))
            return false;
    }
    return batch_commit(store, &batch, err);
}

/* The files that are made on demand: an executable copy, and the empty blob. */
static bool derive_file(struct store *store, const struct digest *digest, bool executable,
                        struct error *err)
{
    AUTO_FREE char *plain = NULL;
    if (!is_empty_blob(digest)) {
        if (!executable)
            return not_found(digest, err);
        if (!(plain = store_locate(store, digest, false, err)))
            return false;
    }
    AUTO_PTR(upload) upload = upload_new(store, digest, err);
    if (!upload)
        return false;
    upload->executable = executable;
    return (!plain || upload_add_file(upload, plain, err)) && upload_commit(upload, err);
}

static bool verify_file(struct store *store, const char *path, const struct digest *digest,
                        bool executable, struct error *err)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat st;
    if (fd < 0 || fstat(fd, &st) != 0)
        return error_errno(err, "%s", path);
    struct digest actual;
    if (!digest_of_fd(fd, &actual, err) || !check_file(path, digest, &actual, err))
        return false;
    /* A store that was copied or restored may have lost them. */
    if (st.st_mtime != STORE_MTIME && !set_fixed_metadata(fd, executable))
        return error_errno(err, "%s", path);
    note_checked(store, path, st.st_ino);
    return true;
}

char *store_locate(struct store *store, const struct digest *digest, bool executable,
                   struct error *err)
{
    AUTO_FREE char *path = blob_path(store, digest, executable);
    struct stat st;
    if (stat(path, &st) != 0)
        return derive_file(store, digest, executable, err) ? MOVE(path) : NULL;
    if ((uint64_t)st.st_size == digest->size && was_checked(store, path, &st))
        return MOVE(path);
    return verify_file(store, path, digest, executable, err) ? MOVE(path) : NULL;
}
