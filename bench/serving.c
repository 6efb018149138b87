/*
 * bench-serving ADDRESS KIND ROUNDS THREADS: calls a REAPI cache as a build's clients would, checks
 * every answer, and prints the calls and their time as JSON. KIND is lookups, small, large or mix.
 */
#include <malloc.h>
#include <uv.h>

#include "lib/base/clock.h"
#include "lib/base/str.h"
#include "lib/rpc/message.h"
#include "lib/rpc/tls.h"
#include "proto/bytestream.pb-c.h"

#define CAS (&reapi__content_addressable_storage__descriptor)
#define RESULTS (&reapi__action_cache__descriptor)
#define STREAMS (&bytestream__byte_stream__descriptor)

enum {
    SMALL_BYTES = 4 << 10,
    LARGE_BYTES = 4 << 20,
    PIECE_BYTES = 1 << 20,
    BATCH = 4,
    ASKED = 16,
    SERIAL_AT = BATCH * SMALL_BYTES, /* for digests that have no blob */
    LARGE_AT = SERIAL_AT + sizeof(uint64_t),
    ALL_BYTES = LARGE_AT + LARGE_BYTES,
};

/* Each has a connection of its own. Every blob and action is new. */
struct caller_thread {
    pthread_t thread;
    struct channel *channel;
    const char *kind;
    uint64_t rounds, round, calls;
    uint8_t *bytes; /* random; a blob is a part of them, which starts with a new serial number */
    struct digest *large;               /* one for each round, made before the clock starts */
    struct digest small[BATCH], action; /* the latest that were stored */
};

static void need(bool done, const char *what, const struct error *err)
{
    if (done)
        return;
    fprintf(stderr, "error: %s: %s\n", what, err->kind ? err->message : "a wrong answer");
    exit(1); // NOLINT(concurrency-mt-unsafe)
}

static struct digest new_blob(struct caller_thread *me, size_t offset, size_t size)
{
    uint64_t serial;
    memcpy(&serial, me->bytes + offset, sizeof(serial));
    serial++;
    memcpy(me->bytes + offset, &serial, sizeof(serial));
    return digest_of(me->bytes + offset, size);
}

static struct digest large_blob(struct caller_thread *me, uint64_t round)
{
    memcpy(me->bytes + LARGE_AT, &round, sizeof(round));
    if (!me->large[round].size)
        me->large[round] = digest_of(me->bytes + LARGE_AT, LARGE_BYTES);
    return me->large[round];
}

static void put_small(struct caller_thread *me)
{
    Reapi__Digest digests[BATCH];
    Reapi__BlobUpload uploads[BATCH], *list[BATCH];
    for (size_t i = 0; i < BATCH; i++) {
        me->small[i] = new_blob(me, i * SMALL_BYTES, SMALL_BYTES);
        digests[i] = wire_digest(&me->small[i]);
        reapi__blob_upload__init(list[i] = &uploads[i]);
        uploads[i].digest = &digests[i];
        uploads[i].data = (ProtobufCBinaryData){SMALL_BYTES, me->bytes + i * SMALL_BYTES};
    }
    Reapi__BatchUpdateBlobsRequest request = REAPI__BATCH_UPDATE_BLOBS_REQUEST__INIT;
    request.requests = list;
    request.n_requests = BATCH;
    struct error err = {0};
    AUTO_MESSAGE Reapi__BatchUpdateBlobsResponse *reply =
        channel_call(me->channel, CAS, "BatchUpdateBlobs", &request.base, NULL, &err);
    need(reply && reply->n_responses == BATCH, "BatchUpdateBlobs", &err);
}

static void put_result(struct caller_thread *me)
{
    me->action = new_blob(me, SERIAL_AT, sizeof(uint64_t));
    Reapi__Digest action = wire_digest(&me->action), output = wire_digest(&me->small[0]);
    Reapi__OutputFile file = REAPI__OUTPUT_FILE__INIT, *files = &file;
    file.path = "out.o";
    file.digest = &output;
    Reapi__ActionResult result = REAPI__ACTION_RESULT__INIT;
    result.output_files = &files;
    result.n_output_files = 1;
    Reapi__UpdateActionResultRequest request = REAPI__UPDATE_ACTION_RESULT_REQUEST__INIT;
    request.action_digest = &action;
    request.action_result = &result;
    struct error err = {0};
    AUTO_MESSAGE void *reply =
        channel_call(me->channel, RESULTS, "UpdateActionResult", &request.base, NULL, &err);
    need(reply, "UpdateActionResult", &err);
}

static void get_result(struct caller_thread *me, bool hit)
{
    struct digest action = hit ? me->action : new_blob(me, SERIAL_AT, sizeof(uint64_t));
    Reapi__Digest message = wire_digest(&action);
    Reapi__GetActionResultRequest request = REAPI__GET_ACTION_RESULT_REQUEST__INIT;
    request.action_digest = &message;
    struct error err = {0};
    AUTO_MESSAGE Reapi__ActionResult *reply =
        channel_call(me->channel, RESULTS, "GetActionResult", &request.base, NULL, &err);
    need(hit ? reply && reply->n_output_files == 1 : err.kind == ERROR_NOT_FOUND, "GetActionResult",
         &err);
}

static void get_hit(struct caller_thread *me)
{
    get_result(me, true);
}

static void get_miss(struct caller_thread *me)
{
    get_result(me, false);
}

static void find_missing(struct caller_thread *me)
{
    struct digest digests[ASKED];
    Reapi__Digest messages[ASKED], *list[ASKED];
    for (size_t i = 0; i < ASKED; i++) {
        digests[i] = i < BATCH ? me->small[i] : new_blob(me, SERIAL_AT, sizeof(uint64_t));
        *(list[i] = &messages[i]) = wire_digest(&digests[i]);
    }
    Reapi__FindMissingBlobsRequest request = REAPI__FIND_MISSING_BLOBS_REQUEST__INIT;
    request.blob_digests = list;
    request.n_blob_digests = ASKED;
    struct error err = {0};
    AUTO_MESSAGE Reapi__FindMissingBlobsResponse *reply =
        channel_call(me->channel, CAS, "FindMissingBlobs", &request.base, NULL, &err);
    need(reply && reply->n_missing_blob_digests == ASKED - BATCH, "FindMissingBlobs", &err);
}

static void read_blob(struct caller_thread *me, const struct digest *digest, size_t offset)
{
    AUTO_FREE char *name = str_format("blobs/%s", digest_text(digest).text);
    Bytestream__ReadRequest request = BYTESTREAM__READ_REQUEST__INIT;
    request.resource_name = name;
    AUTO_PTR(stream) stream = stream_open(me->channel, STREAMS, "Read", NULL);
    stream_send(stream, &request.base, true);
    size_t end = offset + digest->size;
    struct error err = {0};
    for (Bytestream__ReadResponse *piece; (piece = stream_receive(stream, &err));
         message_free(piece)) {
        size_t length = piece->data.len;
        need(length <= end - offset &&
                 (!length || memcmp(piece->data.data, me->bytes + offset, length) == 0),
             "Read", &err);
        offset += length;
    }
    need(offset == end, "Read", &err);
}

static void read_small(struct caller_thread *me)
{
    read_blob(me, &me->small[me->calls % BATCH], me->calls % BATCH * SMALL_BYTES);
}

static void write_and_read_large(struct caller_thread *me)
{
    struct digest digest = large_blob(me, me->round);
    AUTO_FREE char *name = str_format("uploads/%.8s-0000-4000-8000-000000000000/blobs/%s",
                                      digest.hex, digest_text(&digest).text);
    AUTO_PTR(stream) stream = stream_open(me->channel, STREAMS, "Write", NULL);
    Bytestream__WriteRequest request = BYTESTREAM__WRITE_REQUEST__INIT;
    request.resource_name = name;
    for (; !request.finish_write; request.write_offset += PIECE_BYTES) {
        request.data =
            (ProtobufCBinaryData){PIECE_BYTES, me->bytes + LARGE_AT + request.write_offset};
        request.finish_write = request.write_offset + PIECE_BYTES == LARGE_BYTES;
        stream_send(stream, &request.base, request.finish_write);
    }
    struct error err = {0};
    AUTO_MESSAGE Bytestream__WriteResponse *reply = stream_receive(stream, &err);
    need(reply && reply->committed_size == LARGE_BYTES, "Write", &err);
    me->calls++;
    read_blob(me, &digest, LARGE_AT);
}

/* A round of the mix is a hundred calls. */
static const struct {
    const char *kind;
    void (*call)(struct caller_thread *me);
    unsigned times;
} ROUND[] = {
    {"small", put_small, 8},
    {"small", put_result, 6},
    {"small", read_small, 24},
    {"lookups", get_hit, 20},
    {"lookups", get_miss, 10},
    {"lookups", find_missing, 30},
    {"large", write_and_read_large, 1},
};

static void *run(void *context)
{
    struct caller_thread *me = context;
    for (; me->round < me->rounds; me->round++)
        for (size_t i = 0; i < COUNT_OF(ROUND); i++)
            if (str_equal(me->kind, "mix") || str_equal(me->kind, ROUND[i].kind))
                for (unsigned left = ROUND[i].times; left; left--, me->calls++)
                    ROUND[i].call(me);
    return NULL;
}

static bool streams_large(const char *kind)
{
    return str_equal(kind, "large") || str_equal(kind, "mix");
}

int main(int argc, char **argv)
{
    uint64_t rounds, count, calls = 0;
    if (argc != 5 || !str_to_u64(argv[3], &rounds) || !str_to_u64(argv[4], &count)) {
        fputs("usage: bench-serving ADDRESS KIND ROUNDS THREADS\n", stderr);
        return 2;
    }
    /* The client takes its time from the server's cores, so it keeps the memory that it has had. */
    mallopt(M_MMAP_THRESHOLD, 2 * LARGE_BYTES);
    mallopt(M_TRIM_THRESHOLD, 1 << 30);
    struct error err = {0};
    AUTO_FREE struct caller_thread *all = xcalloc(count, sizeof(*all));
    for (struct caller_thread *one = all; one < all + count; one++) {
        one->channel = channel_new_foreign(argv[1], &(struct foreign_login){0}, &err);
        one->kind = argv[2];
        one->rounds = rounds;
        one->bytes = xmalloc(ALL_BYTES);
        one->large = xcalloc(rounds, sizeof(*one->large));
        need(one->channel && uv_random(NULL, NULL, one->bytes, ALL_BYTES, 0, NULL) == 0, "starting",
             &err);
        for (uint64_t round = 0; round < rounds && streams_large(one->kind); round++)
            large_blob(one, round);
        put_small(one);
        put_result(one);
    }
    int64_t start = clock_steady_ms();
    for (struct caller_thread *one = all; one < all + count; one++)
        need(pthread_create(&one->thread, NULL, run, one) == 0, "starting a thread", &err);
    for (struct caller_thread *one = all; one < all + count; one++) {
        pthread_join(one->thread, NULL);
        calls += one->calls;
    }
    printf("{\"calls\": %llu, \"ms\": %lld}\n", (unsigned long long)calls,
           (long long)(clock_steady_ms() - start));
    for (struct caller_thread *one = all; one < all + count; one++) {
        channel_free(one->channel);
        free(one->bytes);
        free(one->large);
    }
    return 0;
}
