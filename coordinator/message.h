/* Protobuf messages that outlive a call. AUTO_MESSAGE frees those that are returned here. */
#pragma once

#include "lib/base/json.h"
#include "lib/base/strbuf.h"
#include "lib/rpc/server.h"
#include "lib/rpc/wire.h"
#include "lib/store/sql.h"

/* What a list in a reply may hold, leaving room for its framing. */
enum {
    REPLY_BUDGET = RPC_MESSAGE_LIMIT - (64 << 10)
};

void message_pack(const void *message, struct strbuf *out);

/* NULL gives NULL. */
void *message_copy(const void *message);
void message_free(void *message);

Reapi__Digest *message_of_digest(const struct digest *digest);

/* NULL if the column holds no such message. */
void *message_from_column(const ProtobufCMessageDescriptor *type, sqlite3_stmt *row, int column);

/* An empty message, to be filled with members from malloc(). */
void *message_new(const ProtobufCMessageDescriptor *type);

/* Ends a call with `failure` if that is set, else with `reply`, where NULL is an empty one. */
void call_conclude(struct call *call, const void *reply, const struct error *failure);

/* The same with a CacheReport. */
void call_report(struct call *call, const json_t *report, const struct error *failure);
