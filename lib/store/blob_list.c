#include "lib/store/blob_list.h"

#include <stdlib.h>

#include "lib/base/mem.h"
#include "lib/base/str.h"

void blob_list_release(struct blob_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        free(list->items[i].path);
        free(list->items[i].data);
    }
    free(list->items);
    *list = (struct blob_list){0};
}

void blob_list_add_file(struct blob_list *list, const struct digest *digest, const char *path)
{
    *ARRAY_PUSH(list->items, list->count) = (struct blob){*digest, .path = xstrdup(path)};
}

struct digest blob_list_add_data(struct blob_list *list, const void *data, size_t length)
{
    struct blob blob = {digest_of(data, length), .data = xstrndup(length ? data : "", length)};
    *ARRAY_PUSH(list->items, list->count) = blob;
    return blob.digest;
}

struct digest blob_list_add_message(struct blob_list *list, const ProtobufCMessage *message)
{
    AUTO_FREE uint8_t *bytes = xmalloc(protobuf_c_message_get_packed_size(message));
    return blob_list_add_data(list, bytes, protobuf_c_message_pack(message, bytes));
}
