/* ByteStream. A transfer holds one chunk at a time, whatever the blob's size or the peer's pace. */
#include "coordinator/blobs.h"

#include <fcntl.h>
#include <unistd.h>

#include "coordinator/message.h"
#include "coordinator/work.h"
#include "lib/base/str.h"
#include "proto/bytestream.pb-c.h"

enum {
    CHUNK_BYTES = 1 << 20
};

/* "[INSTANCE/][uploads/UUID/]blobs/HEX/SIZE" */
static bool parse_resource(const char *name, struct digest *digest, struct error *err)
{
    const char *inner = strstr(name, "/blobs/");
    const char *text = str_after(inner ? inner + 1 : name, "blobs/");
    if (!text)
        return error_set(err, ERROR_INVALID, "'%s' does not name a blob", name);
    return digest_parse(text, digest, err);
}

struct sender {
    struct work work;
    struct coordinator *co;
    struct call *call;
    bool reading, gone;
    struct digest digest;
    int fd;
    uint64_t offset, end;
    struct strbuf chunk;
    struct hasher hasher;
};

static void sender_end(struct sender *sender, const struct error *failure)
{
    if (failure)
        call_fail(sender->call, failure);
    else
        call_finish(sender->call);
    if (sender->fd >= 0)
        close(sender->fd);
    strbuf_release(&sender->chunk);
    hasher_release(&sender->hasher);
    free(sender);
}

/* The store checks a file only once, so a whole blob is checked again before its end is sent. */
static bool check_chunk(struct sender *sender, struct error *err)
{
    hasher_add(&sender->hasher, sender->chunk.data, sender->chunk.length);
    if (sender->hasher.size < sender->digest.size)
        return true;
    struct digest sent = hasher_finish(&sender->hasher);
    return digest_equal(&sent, &sender->digest) ||
           store_discard(sender->co->store, &sender->digest, err);
}

static bool read_chunk(struct work *work, struct error *err)
{
    struct sender *sender = CONTAINER_OF(work, struct sender, work);
    if (sender->fd < 0) {
        AUTO_FREE char *path = store_locate(sender->co->store, &sender->digest, false, err);
        if (!path)
            return false;
        sender->fd = open(path, O_RDONLY | O_CLOEXEC);
        if (sender->fd < 0)
            return error_errno(err, "opening %s", path);
    }
    uint64_t left = sender->end - sender->offset;
    size_t wanted = left < CHUNK_BYTES ? left : CHUNK_BYTES;
    strbuf_set_length(&sender->chunk, 0);
    char *space = strbuf_reserve(&sender->chunk, wanted);
    ssize_t got = TEMP_FAILURE_RETRY(pread(sender->fd, space, wanted, (off_t)sender->offset));
    if (got < 0)
        return error_errno(err, "reading blob %s", sender->digest.hex);
    if (got == 0 && wanted)
        return error_set(err, ERROR_CORRUPT, "blob %s is cut short", sender->digest.hex);
    strbuf_set_length(&sender->chunk, (size_t)got);
    sender->offset += (uint64_t)got;
    return check_chunk(sender, err);
}

static void on_chunk_read(struct work *work, const struct error *failure)
{
    struct sender *sender = CONTAINER_OF(work, struct sender, work);
    sender->reading = false;
    if (!failure && sender->chunk.length) {
        Bytestream__ReadResponse response = BYTESTREAM__READ_RESPONSE__INIT;
        response.data = (ProtobufCBinaryData){sender->chunk.length, (uint8_t *)sender->chunk.data};
        call_write(sender->call, &response);
    }
    if (failure || sender->gone || sender->offset == sender->end)
        sender_end(sender, failure);
}

static void send_chunk(void *data)
{
    struct sender *sender = data;
    sender->reading = true;
    work_start(&sender->co->loop, &sender->work, read_chunk, on_chunk_read);
}

static void on_reader_gone(void *data)
{
    struct sender *sender = data;
    sender->gone = true;
    if (!sender->reading)
        sender_end(sender, NULL);
}

void handle_read(void *context, struct call *call, const void *request)
{
    const Bytestream__ReadRequest *range = request;
    struct digest digest = {0};
    struct error err;
    if (!parse_resource(range->resource_name, &digest, &err)) {
        call_fail(call, &err);
        return;
    }
    uint64_t offset = (uint64_t)range->read_offset, limit = (uint64_t)range->read_limit;
    if (offset > digest.size || range->read_limit < 0) {
        call_refuse(call, GRPC_STATUS_OUT_OF_RANGE, "the range is outside the blob");
        return;
    }
    struct sender *sender = NEW(struct sender);
    *sender = (struct sender){.co = context, .call = call, .digest = digest, .fd = -1};
    sender->offset = offset;
    sender->end = limit && limit < digest.size - offset ? offset + limit : digest.size;
    call_set_hooks(call, &(struct call_hooks){on_reader_gone, send_chunk}, sender);
    send_chunk(sender);
}

struct receiver {
    struct work work;
    struct coordinator *co;
    struct call *call;
    const Bytestream__WriteRequest *request; /* NULL after the last */
    struct digest digest;
    struct upload *upload;
    uint64_t size;
};

/* A client that was killed looks like one that ended, so only finish_write commits. */
static bool take_chunk(struct receiver *receiver, struct error *err)
{
    const Bytestream__WriteRequest *request = receiver->request;
    if (!request)
        return error_set(err, ERROR_INVALID, "the upload ended without finish_write");
    if (!receiver->upload) {
        if (!parse_resource(request->resource_name, &receiver->digest, err))
            return false;
        receiver->upload = upload_new(receiver->co->store, &receiver->digest, err);
        if (!receiver->upload)
            return false;
    }
    if ((uint64_t)request->write_offset != receiver->size)
        return error_set(err, ERROR_INVALID, "the upload is at offset %llu, not %lld",
                         (unsigned long long)receiver->size, (long long)request->write_offset);
    receiver->size += request->data.len;
    return (!request->data.len ||
            upload_add(receiver->upload, request->data.data, request->data.len, err)) &&
           (!request->finish_write || upload_commit(receiver->upload, err));
}

static bool write_chunk(struct work *work, struct error *err)
{
    struct receiver *receiver = CONTAINER_OF(work, struct receiver, work);
    bool ok = take_chunk(receiver, err);
    if (receiver->upload && (!ok || receiver->request->finish_write))
        upload_free(MOVE(receiver->upload));
    return ok;
}

static void on_chunk_written(struct work *work, const struct error *failure)
{
    struct receiver *receiver = CONTAINER_OF(work, struct receiver, work);
    if (receiver->upload) {
        call_read(receiver->call);
        return;
    }
    Bytestream__WriteResponse response = BYTESTREAM__WRITE_RESPONSE__INIT;
    response.committed_size = (int64_t)receiver->size;
    call_conclude(receiver->call, &response, failure);
    free(receiver);
}

static void on_chunk_received(void *data, const void *request)
{
    struct receiver *receiver = data;
    receiver->request = request;
    work_start(&receiver->co->loop, &receiver->work, write_chunk, on_chunk_written);
}

void handle_write(void *context, struct call *call, const void *request)
{
    struct receiver *receiver = NEW(struct receiver);
    *receiver = (struct receiver){.co = context, .call = call};
    call_set_hooks(call, &(struct call_hooks){.received = on_chunk_received}, receiver);
    on_chunk_received(receiver, request);
}
