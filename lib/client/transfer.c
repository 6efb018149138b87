#include "lib/client/transfer.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/str.h"
#include "lib/rpc/wire.h"
#include "proto/bytestream.pb-c.h"

#define CAS (&reapi__content_addressable_storage__descriptor)
#define BYTE_STREAM (&bytestream__byte_stream__descriptor)

/* One direction's two ways to move blobs. */
struct carrier {
    bool (*batch)(const struct route *route, const struct blob *const *blobs, size_t count,
                  struct cancel *cancel, struct error *err);
    bool (*stream)(const struct route *route, const struct blob *blob, struct cancel *cancel,
                   struct error *err);
};

static bool carry(const struct carrier *carrier, const struct route *route,
                  const struct blob *const *blobs, size_t count, struct cancel *cancel,
                  struct error *err)
{
    const struct blob *batch[SHARE_BLOBS];
    size_t waiting = 0, bytes = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t size = blobs[i]->digest.size;
        if (size > PIECE_BYTES) {
            if (!carrier->stream(route, blobs[i], cancel, err))
                return false;
            continue;
        }
        if (bytes + size > BATCH_BYTES) {
            if (!carrier->batch(route, batch, waiting, cancel, err))
                return false;
            waiting = bytes = 0;
        }
        batch[waiting++] = blobs[i];
        bytes += size;
    }
    return waiting == 0 || carrier->batch(route, batch, waiting, cancel, err);
}

/* One allocation: the array that a message points to, followed by the digests themselves. */
static Reapi__Digest **list_digests(const struct blob *const *blobs, size_t count)
{
    Reapi__Digest **list = xcalloc(count, sizeof(Reapi__Digest *) + sizeof(Reapi__Digest));
    Reapi__Digest *digests = (Reapi__Digest *)(list + count);
    for (size_t i = 0; i < count; i++) {
        digests[i] = wire_digest(&blobs[i]->digest);
        list[i] = &digests[i];
    }
    return list;
}

static bool check_blob_status(const Reapi__Status *status, struct error *err)
{
    return !status || wire_status_check((grpc_status_code)status->code, status->message, err);
}

static bool check_answer_count(size_t answers, size_t count, struct error *err)
{
    return answers == count ||
           error_set(err, ERROR_SYSTEM, "the coordinator answered for %zu of %zu blobs", answers,
                     count);
}

static bool has_changed(const struct blob *blob, struct error *err)
{
    return error_set(err, ERROR_INVALID, "%s changed while it was being sent", blob->path);
}

/* Leaves `fd` alone for a blob in memory. */
static bool open_blob(const struct blob *blob, int *fd, struct error *err)
{
    if (!blob->path)
        return true;
    struct stat st;
    *fd = open(blob->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (*fd < 0 || fstat(*fd, &st) != 0)
        return errno == ENOENT ? has_changed(blob, err) : error_errno(err, "%s", blob->path);
    return (S_ISREG(st.st_mode) && (uint64_t)st.st_size == blob->digest.size) ||
           has_changed(blob, err);
}

/* Points `piece` at its `len` bytes from `offset`, which are read into `room` if need be. */
static bool read_piece(const struct blob *blob, int fd, uint64_t offset, uint8_t *room,
                       ProtobufCBinaryData *piece, struct error *err)
{
    piece->data = blob->path ? room : (uint8_t *)blob->data + offset;
    for (size_t done = 0; blob->path && done < piece->len;) {
        ssize_t got =
            TEMP_FAILURE_RETRY(pread(fd, room + done, piece->len - done, (off_t)(offset + done)));
        if (got <= 0)
            return got == 0 ? has_changed(blob, err) : error_errno(err, "%s", blob->path);
        done += (size_t)got;
    }
    return true;
}

/* The coordinator hashes what it gets, so a file is hashed here only to explain a refusal. */
static bool explain_refusal(const struct blob *const *blobs, size_t count, struct error *err)
{
    for (size_t i = 0; i < count && err->kind == ERROR_INVALID; i++) {
        struct digest now;
        struct error ignored;
        if (blobs[i]->path && (!digest_of_file(blobs[i]->path, &now, &ignored) ||
                               !digest_equal(&now, &blobs[i]->digest)))
            return has_changed(blobs[i], err);
    }
    return false;
}

static bool send_batch(const struct route *route, const struct blob *const *blobs, size_t count,
                       struct cancel *cancel, struct error *err)
{
    AUTO_FREE uint8_t *room = xmalloc(BATCH_BYTES);
    AUTO_FREE Reapi__Digest **digests = list_digests(blobs, count);
    AUTO_FREE Reapi__BlobUpload *uploads = xcalloc(count, sizeof(*uploads));
    Reapi__BlobUpload *list[SHARE_BLOBS];
    for (size_t i = 0, used = 0; i < count; used += blobs[i++]->digest.size) {
        list[i] = &uploads[i];
        reapi__blob_upload__init(list[i]);
        list[i]->digest = digests[i];
        list[i]->data.len = blobs[i]->digest.size;
        AUTO_CLOSE int fd = -1;
        if (!open_blob(blobs[i], &fd, err) ||
            !read_piece(blobs[i], fd, 0, room + used, &list[i]->data, err))
            return false;
    }

    Reapi__BatchUpdateBlobsRequest request = REAPI__BATCH_UPDATE_BLOBS_REQUEST__INIT;
    request.requests = list;
    request.n_requests = count;
    AUTO_MESSAGE Reapi__BatchUpdateBlobsResponse *reply =
        channel_call(route->channel, CAS, "BatchUpdateBlobs", &request.base, cancel, err);
    bool ok = reply && check_answer_count(reply->n_responses, count, err);
    for (size_t i = 0; ok && i < count; i++)
        ok = check_blob_status(reply->responses[i]->status, err);
    return ok || explain_refusal(blobs, count, err);
}

/* The protocol wants a name for each upload, which only resuming one would need. */
#define UPLOAD_PREFIX "uploads/00000000-0000-4000-8000-000000000000"

static bool send_stream(const struct route *route, const struct blob *blob, struct cancel *cancel,
                        struct error *err)
{
    AUTO_CLOSE int fd = -1;
    if (!open_blob(blob, &fd, err))
        return false;
    AUTO_FREE uint8_t *room = xmalloc(PIECE_BYTES);
    AUTO_FREE char *name = str_format(UPLOAD_PREFIX "/blobs/%s", digest_text(&blob->digest).text);
    AUTO_PTR(stream) stream = stream_open(route->channel, BYTE_STREAM, "Write", cancel);
    for (uint64_t offset = 0; offset < blob->digest.size; offset += PIECE_BYTES) {
        uint64_t left = blob->digest.size - offset;
        Bytestream__WriteRequest request = BYTESTREAM__WRITE_REQUEST__INIT;
        request.resource_name = name;
        request.write_offset = (int64_t)offset;
        request.finish_write = left <= PIECE_BYTES;
        request.data.len = request.finish_write ? left : PIECE_BYTES;
        if (!read_piece(blob, fd, offset, room, &request.data, err))
            return false;
        if (!stream_send(stream, &request.base, request.finish_write))
            break;
    }

    AUTO_MESSAGE Bytestream__WriteResponse *reply = stream_receive(stream, err);
    if (!reply && err->kind != ERROR_NONE)
        return explain_refusal(&blob, 1, err);
    return (reply && (uint64_t)reply->committed_size == blob->digest.size) ||
           error_set(err, ERROR_SYSTEM, "the coordinator did not store all of %s", name);
}

/* Drops from the array what the coordinator has. */
static bool keep_missing(const struct route *route, const struct blob **blobs, size_t *count,
                         struct cancel *cancel, struct error *err)
{
    AUTO_FREE Reapi__Digest **digests = list_digests(blobs, *count);
    Reapi__FindMissingBlobsRequest request = REAPI__FIND_MISSING_BLOBS_REQUEST__INIT;
    request.blob_digests = digests;
    request.n_blob_digests = *count;
    AUTO_MESSAGE Reapi__FindMissingBlobsResponse *reply =
        channel_call(route->channel, CAS, "FindMissingBlobs", &request.base, cancel, err);
    if (!reply)
        return false;

    AUTO(map) missing = {0};
    for (size_t i = 0; i < reply->n_missing_blob_digests; i++)
        map_put(&missing, reply->missing_blob_digests[i]->hash, NULL);
    size_t kept = 0;
    for (size_t i = 0; i < *count; i++)
        if (map_has(&missing, blobs[i]->digest.hex))
            blobs[kept++] = blobs[i];
    *count = kept;
    return true;
}

bool transfer_up(void *context, const struct blob **blobs, size_t count, struct cancel *cancel,
                 struct error *err)
{
    static const struct carrier UP = {send_batch, send_stream};
    return keep_missing(context, blobs, &count, cancel, err) &&
           carry(&UP, context, blobs, count, cancel, err);
}

/* To a store, wrong bytes are its caller's fault; here they are the coordinator's. */
static bool blame_sender(struct error *err)
{
    if (err->kind == ERROR_INVALID)
        error_retitle(err, ERROR_CORRUPT, "the coordinator sent a corrupt blob");
    return false;
}

static bool fetch_batch(const struct route *route, const struct blob *const *blobs, size_t count,
                        struct cancel *cancel, struct error *err)
{
    AUTO_FREE Reapi__Digest **digests = list_digests(blobs, count);
    Reapi__BatchReadBlobsRequest request = REAPI__BATCH_READ_BLOBS_REQUEST__INIT;
    request.digests = digests;
    request.n_digests = count;
    AUTO_MESSAGE Reapi__BatchReadBlobsResponse *reply =
        channel_call(route->channel, CAS, "BatchReadBlobs", &request.base, cancel, err);
    if (!reply || !check_answer_count(reply->n_responses, count, err))
        return false;

    AUTO_FREE struct blob *arrived = xcalloc(count, sizeof(*arrived));
    for (size_t i = 0; i < count; i++) {
        const Reapi__BlobDownload *answer = reply->responses[i];
        if (!check_blob_status(answer->status, err) ||
            !wire_digest_read(answer->digest, &arrived[i].digest, err))
            return false;
        if (answer->data.len != arrived[i].digest.size)
            return error_set(err, ERROR_CORRUPT, "the coordinator sent a blob of the wrong size");
        arrived[i].data = answer->data.len ? (char *)answer->data.data : "";
    }
    return store_put(route->store, &(struct blob_list){arrived, count}, err) || blame_sender(err);
}

static bool fetch_stream(const struct route *route, const struct blob *blob, struct cancel *cancel,
                         struct error *err)
{
    AUTO_PTR(upload) upload = upload_new(route->store, &blob->digest, err);
    if (!upload)
        return false;
    AUTO_FREE char *name = str_format("blobs/%s", digest_text(&blob->digest).text);
    Bytestream__ReadRequest request = BYTESTREAM__READ_REQUEST__INIT;
    request.resource_name = name;
    AUTO_PTR(stream) stream = stream_open(route->channel, BYTE_STREAM, "Read", cancel);
    stream_send(stream, &request.base, true);
    for (;;) {
        AUTO_MESSAGE Bytestream__ReadResponse *piece = stream_receive(stream, err);
        if (!piece)
            return err->kind == ERROR_NONE && (upload_commit(upload, err) || blame_sender(err));
        if (!upload_add(upload, piece->data.data, piece->data.len, err))
            return blame_sender(err);
    }
}

bool transfer_down(void *context, const struct blob **blobs, size_t count, struct cancel *cancel,
                   struct error *err)
{
    static const struct carrier DOWN = {fetch_batch, fetch_stream};
    const struct route *route = context;
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (!store_has(route->store, &blobs[i]->digest))
            blobs[kept++] = blobs[i];
    return carry(&DOWN, route, blobs, kept, cancel, err);
}
