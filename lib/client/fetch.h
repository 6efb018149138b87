/* Blobs taken out of the local store, whose files may be damaged or trimmed at any time. */
#pragma once

#include "lib/client/client.h"

/* Writes a blob to the empty file `fd`, checking the very bytes that it writes. */
bool fetch_to_fd(struct client *client, const struct digest *digest, int fd, struct cancel *cancel,
                 struct error *err);

/* The same for `path`, which is replaced in one step, and gets mode 0644. */
bool fetch_to_file(struct client *client, const struct digest *digest, const char *path,
                   struct cancel *cancel, struct error *err);

/* The blobs that one job keeps from being trimmed. Thread-safe. {0} is empty. */
struct kept_blobs {
    pthread_mutex_t mutex;
    char *dir; /* of hard links to them */
    uint64_t count;
};

void kept_blobs_release(struct kept_blobs *kept);

/* client_locate(), but the path stays good until `kept` is released. */
char *fetch_and_keep(struct client *client, const struct digest *digest, struct kept_blobs *kept,
                     struct cancel *cancel, struct error *err);
