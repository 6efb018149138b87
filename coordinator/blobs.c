#include "coordinator/blobs.h"

#include "coordinator/message.h"
#include "coordinator/query.h"
#include "lib/base/str.h"
#include "proto/bytestream.pb-c.h"

/* NULL gives OK. */
static Reapi__Status *status_new(const struct error *failure)
{
    Reapi__Status *status = message_new(&reapi__status__descriptor);
    if (failure) {
        status->code = (int32_t)wire_status_code(failure);
        status->message = wire_status_text(failure);
    }
    return status;
}

static bool find_missing(struct query *query, struct error *err)
{
    const Reapi__FindMissingBlobsRequest *request = query->request;
    Reapi__FindMissingBlobsResponse *reply = query->reply =
        message_new(&reapi__find_missing_blobs_response__descriptor);
    for (size_t i = 0; i < request->n_blob_digests; i++) {
        struct digest digest;
        if (!wire_digest_read(request->blob_digests[i], &digest, err))
            return false;
        if (!store_has(query->co->store, &digest))
            *ARRAY_PUSH(reply->missing_blob_digests, reply->n_missing_blob_digests) =
                message_copy(request->blob_digests[i]);
    }
    return true;
}

/* A blob that does not match its digest is refused alone; the others share one sync. */
static bool update_blobs(struct query *query, struct error *err)
{
    const Reapi__BatchUpdateBlobsRequest *request = query->request;
    Reapi__BatchUpdateBlobsResponse *reply = query->reply =
        message_new(&reapi__batch_update_blobs_response__descriptor);
    AUTO_FREE struct blob *items = xcalloc(request->n_requests, sizeof(*items));
    struct blob_list borrowed = {items, 0};
    for (size_t i = 0; i < request->n_requests; i++) {
        const Reapi__BlobUpload *upload = request->requests[i];
        char *data = upload->data.len ? (char *)upload->data.data : "";
        struct digest declared, actual = digest_of(data, upload->data.len);
        if (!wire_digest_read(upload->digest, &declared, err))
            return false;
        bool matches = digest_equal(&declared, &actual);
        if (matches)
            items[borrowed.count++] = (struct blob){.digest = actual, .data = data};
        else
            error_set(err, ERROR_INVALID, "the bytes do not match their digest");

        Reapi__BlobStatus *response = message_new(&reapi__blob_status__descriptor);
        response->digest = message_copy(upload->digest);
        response->status = status_new(matches ? NULL : err);
        *ARRAY_PUSH(reply->responses, reply->n_responses) = response;
    }
    return store_put(query->co->store, &borrowed, err);
}

static bool check_read_size(const Reapi__BatchReadBlobsRequest *request, struct error *err)
{
    uint64_t total = 0;
    for (size_t i = 0; i < request->n_digests; i++) {
        struct digest digest;
        if (!wire_digest_read(request->digests[i], &digest, err))
            return false;
        total += digest.size;
        if (total > REPLY_BUDGET) {
            error_set(err, ERROR_INVALID, "a batch may hold at most %d bytes", REPLY_BUDGET);
            return error_hint(err, "read large blobs through ByteStream");
        }
    }
    return true;
}

static bool read_blobs(struct query *query, struct error *err)
{
    const Reapi__BatchReadBlobsRequest *request = query->request;
    if (!check_read_size(request, err))
        return false;
    Reapi__BatchReadBlobsResponse *reply = query->reply =
        message_new(&reapi__batch_read_blobs_response__descriptor);
    for (size_t i = 0; i < request->n_digests; i++) {
        struct digest digest;
        AUTO(strbuf) bytes = {0};
        bool found = wire_digest_read(request->digests[i], &digest, err) &&
                     store_read(query->co->store, &digest, &bytes, err);
        Reapi__BlobDownload *response = message_new(&reapi__blob_download__descriptor);
        response->digest = message_copy(request->digests[i]);
        response->status = status_new(found ? NULL : err);
        if (found) {
            response->data.len = bytes.length;
            response->data.data = (uint8_t *)strbuf_detach(&bytes);
        }
        *ARRAY_PUSH(reply->responses, reply->n_responses) = response;
    }
    return true;
}

static void handle_find_missing(void *context, struct call *call, const void *request)
{
    query_start(context, call, request, find_missing, NULL);
}

static void handle_update_blobs(void *context, struct call *call, const void *request)
{
    query_start(context, call, request, update_blobs, NULL);
}

static void handle_read_blobs(void *context, struct call *call, const void *request)
{
    query_start(context, call, request, read_blobs, NULL);
}

void blobs_add_services(struct coordinator *co)
{
    static const struct handler batches[] = {
        {"FindMissingBlobs", handle_find_missing},
        {"BatchUpdateBlobs", handle_update_blobs},
        {"BatchReadBlobs", handle_read_blobs},
    };
    static const struct handler streams[] = {
        {"Read", handle_read},
        {"Write", handle_write},
    };
    server_add_service(co->server, &reapi__content_addressable_storage__descriptor, batches,
                       COUNT_OF(batches), co);
    server_add_service(co->server, &bytestream__byte_stream__descriptor, streams, COUNT_OF(streams),
                       co);
}
