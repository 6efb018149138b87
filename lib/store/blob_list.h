/* Blobs on their way to a store, each in a file or in memory. {0} is empty. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "lib/base/digest.h"

struct blob {
    struct digest digest;
    char *path; /* where its bytes are, or NULL if they are in `data` */
    char *data;
};

struct blob_list {
    struct blob *items;
    size_t count;
};

void blob_list_release(struct blob_list *list);
void blob_list_add_file(struct blob_list *list, const struct digest *digest, const char *path);

/* Copies the bytes. */
struct digest blob_list_add_data(struct blob_list *list, const void *data, size_t length);
struct digest blob_list_add_message(struct blob_list *list, const ProtobufCMessage *message);
