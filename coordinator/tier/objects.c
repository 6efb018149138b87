#include "coordinator/tier/objects.h"

#include <fcntl.h>
#include <unistd.h>

#include "coordinator/entries.h"
#include "lib/base/file.h"
#include "lib/base/lock.h"
#include "lib/base/map.h"
#include "lib/base/str.h"
#include "lib/rpc/message.h"
#include "lib/store/compression.h"
#include "lib/store/resume.h"

enum {
    PATIENCE_S = 10,
    PIECE_BYTES = 1 << 20,
    VALUES_KEPT = 4,
    LIST_LIMIT = (VALUES_KEPT + 1) * RPC_MESSAGE_LIMIT,
    HEX_LENGTH = 64,
    MOST_REMEMBERED = 100000,
};

struct memory_of_blobs {
    pthread_mutex_t mutex;
    struct map digests;
};

struct memory_of_blobs *memory_of_blobs_new(void)
{
    return NEW(struct memory_of_blobs);
}

void memory_of_blobs_clear(struct memory_of_blobs *memory)
{
    LOCK(&memory->mutex);
    map_release(&memory->digests);
}

void memory_of_blobs_free(struct memory_of_blobs *memory)
{
    if (memory)
        map_release(&memory->digests);
    free(memory);
}

static void remember(struct memory_of_blobs *memory, const struct digest *digest, bool present)
{
    LOCK(&memory->mutex);
    if (!present)
        map_remove(&memory->digests, digest->hex);
    else if (memory->digests.count < MOST_REMEMBERED)
        map_put(&memory->digests, digest->hex, NULL);
}

static bool is_remembered(struct memory_of_blobs *memory, const struct digest *digest)
{
    LOCK(&memory->mutex);
    return map_has(&memory->digests, digest->hex);
}

static char *blob_name(const struct digest *digest)
{
    return str_format("v1/blobs/%s", digest->hex);
}

static char *entry_name(const char *kind, const struct digest *key)
{
    AUTO_FREE char *text = str_format("%s %s", kind ?: "", digest_text(key).text);
    return str_format("v1/entries/%s", digest_of(text, strlen(text)).hex);
}

/* A GET of an object that is not there is ERROR_NOT_FOUND. */
static bool exchange(struct objects *objects, const char *name, const struct digest *body,
                     struct http *http, struct error *err)
{
    http->cancel = objects->cancel;
    http->connection = objects->connection;
    http->patience_s = PATIENCE_S;
    if (!bucket_send(objects->bucket, name, body, http, err)) {
        objects->refused = err->kind == ERROR_UNAVAILABLE;
        return false;
    }
    if (!http->put && bucket_lacks(http))
        return error_set(err, ERROR_NOT_FOUND, "the bucket has no %s", name);
    objects->refused = !bucket_check(http, err);
    return !objects->refused;
}

/* Feeds the object, expanded, to the expander's taker. What is no such stream is ERROR_INVALID. */
static bool get(struct objects *objects, const char *name, uint64_t size_limit,
                struct expander *expander, struct error *err)
{
    AUTO(http) http = {.save = objects->temp_path,
                       .save_limit = size_limit + size_limit / 64 + PIECE_BYTES};
    struct digest empty = digest_of("", 0);
    if (!exchange(objects, name, &empty, &http, err))
        return false;
    AUTO_CLOSE int fd = open(objects->temp_path, O_RDONLY | O_CLOEXEC);
    char piece[64 << 10];
    ssize_t got = -1;
    while (fd >= 0 && (got = TEMP_FAILURE_RETRY(read(fd, piece, sizeof(piece)))) > 0)
        if (!expander_add(expander, piece, (size_t)got, size_limit, err))
            return false;
    return (got == 0 || error_errno(err, "reading %s", objects->temp_path)) &&
           expander_finish(expander, err);
}

/* Whether the failure is one of that object alone, so that the rest may go on. */
static bool pass_over(struct objects *objects, const char *name, const struct error *err)
{
    if (objects->refused || (err->kind != ERROR_NOT_FOUND && err->kind != ERROR_INVALID))
        return false;
    if (err->kind == ERROR_INVALID) {
        objects->damage = *err;
        error_wrap(&objects->damage, "%s", name);
    }
    return true;
}

static bool take_bytes(void *bytes, const void *data, size_t length, struct error *err)
{
    strbuf_add(bytes, data, length);
    return ((struct strbuf *)bytes)->length <= LIST_LIMIT ||
           error_set(err, ERROR_INVALID, "it is too large");
}

static Farm__EntryList *unpack_list(const struct strbuf *bytes, struct error *err)
{
    Farm__EntryList *list = NULL;
    if (bytes->length >= HEX_LENGTH) {
        const char *packed = bytes->data + HEX_LENGTH;
        size_t length = bytes->length - HEX_LENGTH;
        if (memcmp(digest_of(packed, length).hex, bytes->data, HEX_LENGTH) == 0)
            list = farm__entry_list__unpack(NULL, length, (const uint8_t *)packed);
    }
    if (!list)
        error_set(err, ERROR_INVALID, "it does not match its checksum");
    return list;
}

/* One that is missing or damaged is empty. */
static Farm__EntryList *get_list(struct objects *objects, const char *name, struct error *err)
{
    AUTO(strbuf) bytes = {0};
    AUTO(expander) expander = {take_bytes, &bytes};
    Farm__EntryList *list =
        get(objects, name, LIST_LIMIT, &expander, err) ? unpack_list(&bytes, err) : NULL;
    return list || !pass_over(objects, name, err) ? list
                                                  : message_new(&farm__entry_list__descriptor);
}

/* True also if it is missing or damaged there; the store then still lacks it. */
static bool get_blob(struct objects *objects, const Reapi__Digest *message, struct error *err)
{
    struct digest digest;
    if (!wire_digest_read(message, &digest, err) || digest.size > BLOB_LIMIT ||
        store_has(objects->store, &digest))
        return true;
    AUTO_FREE char *name = blob_name(&digest);
    AUTO_PTR(upload) upload = upload_new(objects->store, &digest, err);
    AUTO(expander) expander = {upload_take, upload};
    bool present =
        upload && get(objects, name, digest.size, &expander, err) && upload_commit(upload, err);
    remember(objects->present, &digest, present);
    return present || pass_over(objects, name, err);
}

static bool is_under(const Farm__Entry *entry, const char *kind, const struct digest *key)
{
    struct digest own;
    struct error ignored;
    return str_equal(entry->record ? entry->record->kind : NULL, kind) &&
           wire_digest_read(entry->record ? entry->record->key : entry->action, &own, &ignored) &&
           digest_equal(&own, key);
}

Farm__EntryList *objects_fetch(struct objects *objects, const char *kind, const struct digest *key,
                               struct error *err)
{
    AUTO_FREE char *name = entry_name(kind, key);
    AUTO_MESSAGE Farm__EntryList *list = get_list(objects, name, err);
    if (!list)
        return NULL;
    AUTO_MESSAGE Farm__EntryList *usable = message_new(&farm__entry_list__descriptor);
    for (size_t i = 0; i < list->n_entries && i < VALUES_KEPT; i++) {
        const Farm__Entry *entry = list->entries[i];
        if (!is_under(entry, kind, key))
            continue;
        const Reapi__Digest *blob;
        for (size_t j = 0; (blob = wire_entry_blob(entry, j)); j++)
            if (!get_blob(objects, blob, err))
                return NULL;
        if (entry_is_complete(objects->store, entry))
            *ARRAY_PUSH(usable->entries, usable->n_entries) = message_copy(entry);
    }
    return MOVE(usable);
}

/* An object on its way out, which lies in the temporary file. */
struct parcel_file {
    int fd;
    struct hasher hasher;
};

static void parcel_file_release(struct parcel_file *file)
{
    auto_close(&file->fd);
    hasher_release(&file->hasher);
}

static bool add_piece(struct objects *objects, struct parcel_file *file, const void *data,
                      size_t length, struct error *err)
{
    if (file->fd < 0 &&
        (file->fd = open(objects->temp_path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600)) < 0)
        return error_errno(err, "making %s", objects->temp_path);
    AUTO(strbuf) frame = {0};
    compress_frame(data, length, &frame);
    hasher_add(&file->hasher, frame.data, frame.length);
    return fd_write_all(file->fd, frame.data, frame.length, err);
}

static bool put(struct objects *objects, const char *name, struct parcel_file *file,
                struct error *err)
{
    struct digest body = hasher_finish(&file->hasher);
    AUTO(http) http = {.put = objects->temp_path, .length = body.size};
    if (body.size > BUCKET_PUT_LIMIT)
        return error_set(err, ERROR_INVALID, "%s is past S3's limit of 5 GiB for one upload", name);
    return exchange(objects, name, &body, &http, err);
}

static bool add_blob(struct objects *objects, const struct digest *digest, struct parcel_file *file,
                     struct error *err)
{
    AUTO(strbuf) piece = {0};
    if (digest->size <= PIECE_BYTES)
        return store_read(objects->store, digest, &piece, err) &&
               add_piece(objects, file, piece.data, piece.length, err);
    AUTO_FREE char *path = store_locate(objects->store, digest, false, err);
    if (!path)
        return false;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    char *room = strbuf_reserve(&piece, PIECE_BYTES);
    ssize_t got = -1;
    while (fd >= 0 && (got = TEMP_FAILURE_RETRY(read(fd, room, PIECE_BYTES))) > 0)
        if (!cancel_check(objects->cancel, err) ||
            !add_piece(objects, file, room, (size_t)got, err))
            return false;
    return got == 0 || error_errno(err, "reading %s", path);
}

/* Without asking first, so that one which is damaged there is replaced. */
static bool put_blob(struct objects *objects, const Reapi__Digest *message, struct error *err)
{
    struct digest digest;
    if (!wire_digest_read(message, &digest, err))
        return false;
    if (!digest.size || is_remembered(objects->present, &digest))
        return true;
    AUTO_FREE char *name = blob_name(&digest);
    AUTO(parcel_file) file = {-1};
    if (!add_blob(objects, &digest, &file, err) || !put(objects, name, &file, err))
        return false;
    remember(objects->present, &digest, true);
    return true;
}

static bool put_list(struct objects *objects, const char *name, const Farm__EntryList *list,
                     struct error *err)
{
    AUTO(strbuf) packed = {0};
    message_pack(list, &packed);
    AUTO(parcel_file) file = {-1};
    return add_piece(objects, &file, digest_of(packed.data, packed.length).hex, HEX_LENGTH, err) &&
           add_piece(objects, &file, packed.data, packed.length, err) &&
           put(objects, name, &file, err);
}

bool objects_share(struct objects *objects, const Farm__Entry *entry, struct error *err)
{
    const Farm__Record *record = entry->record;
    struct digest key;
    if (!wire_digest_read(record ? record->key : entry->action, &key, err))
        return false;
    const Reapi__Digest *blob;
    for (size_t i = 0; (blob = wire_entry_blob(entry, i)); i++)
        if (!put_blob(objects, blob, err))
            return false;

    AUTO_FREE char *name = entry_name(record ? record->kind : NULL, &key);
    AUTO_MESSAGE Farm__EntryList *earlier = record ? get_list(objects, name, err) : NULL;
    if (record && !earlier)
        return false;
    Farm__Entry *kept[VALUES_KEPT] = {(Farm__Entry *)entry};
    Farm__EntryList list = FARM__ENTRY_LIST__INIT;
    list.entries = kept;
    list.n_entries = 1;
    for (size_t i = 0; earlier && i < earlier->n_entries && list.n_entries < VALUES_KEPT; i++) {
        Farm__Entry *other = earlier->entries[i];
        if (other->record && !str_equal(other->record->value_json, record->value_json))
            kept[list.n_entries++] = other;
    }
    return put_list(objects, name, &list, err);
}
