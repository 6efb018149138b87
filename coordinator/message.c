#include "coordinator/message.h"

void message_pack(const void *message, struct strbuf *out)
{
    size_t size = protobuf_c_message_get_packed_size(message);
    protobuf_c_message_pack(message, (uint8_t *)strbuf_reserve(out, size));
    strbuf_set_length(out, out->length + size);
}

void *message_copy(const void *message)
{
    if (!message)
        return NULL;
    AUTO(strbuf) bytes = {0};
    message_pack(message, &bytes);
    void *copy = protobuf_c_message_unpack(((const ProtobufCMessage *)message)->descriptor, NULL,
                                           bytes.length, (const uint8_t *)bytes.data);
    if (!copy)
        abort();
    return copy;
}

Reapi__Digest *message_of_digest(const struct digest *digest)
{
    Reapi__Digest message = wire_digest(digest);
    return message_copy(&message);
}

void message_free(void *message)
{
    protobuf_c_message_free_unpacked(message, NULL);
}

void *message_from_column(const ProtobufCMessageDescriptor *type, sqlite3_stmt *row, int column)
{
    if (sqlite3_column_type(row, column) != SQLITE_BLOB)
        return NULL;
    const uint8_t *bytes = sqlite3_column_blob(row, column);
    return protobuf_c_message_unpack(type, NULL, (size_t)sqlite3_column_bytes(row, column), bytes);
}

void *message_new(const ProtobufCMessageDescriptor *type)
{
    void *message = xmalloc(type->sizeof_message);
    protobuf_c_message_init(type, message);
    return message;
}

void call_conclude(struct call *call, const void *reply, const struct error *failure)
{
    static const Farm__Nothing nothing = FARM__NOTHING__INIT;
    if (failure)
        call_fail(call, failure);
    else
        call_reply(call, reply ? reply : &nothing);
}

void call_report(struct call *call, const json_t *report, const struct error *failure)
{
    AUTO_FREE char *text = json_dumps(report, JSON_COMPACT);
    Farm__CacheReport reply = FARM__CACHE_REPORT__INIT;
    reply.json = text;
    call_conclude(call, &reply, failure);
}
