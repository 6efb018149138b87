#include "lib/rpc/message.h"

#include "lib/base/str.h"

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

void *message_new(const ProtobufCMessageDescriptor *type)
{
    void *message = xmalloc(type->sizeof_message);
    protobuf_c_message_init(type, message);
    return message;
}

Reapi__Status *message_of_status(grpc_status_code code, const struct error *why)
{
    Reapi__Status *status = message_new(&reapi__status__descriptor);
    status->code = (int32_t)code;
    status->message = wire_status_text(why);
    return status;
}

Reapi__Any *message_as_any(const void *message, const char *type_name)
{
    Reapi__Any *any = message_new(&reapi__any__descriptor);
    struct strbuf bytes = {0};
    message_pack(message, &bytes);
    any->type_url = str_format("type.googleapis.com/%s", type_name);
    any->value = (ProtobufCBinaryData){bytes.length, (uint8_t *)bytes.data};
    return any;
}
