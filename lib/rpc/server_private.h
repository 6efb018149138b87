/* What server.c and server_call.c share. */
#pragma once

#include <grpc/grpc.h>

#include "lib/rpc/server.h"

/* What gRPC gives back when an operation has ended. `run` is then called on the loop. */
struct tag {
    void (*run)(struct tag *tag);
    bool ok;
    struct tag *next;
};

struct route {
    const ProtobufCMessageDescriptor *request_type;
    const struct handler *handler;
    void *context;
};

/* Takes over `handle`. `route` is NULL for an unknown method. */
void call_begin(struct server *server, grpc_call *handle, const struct route *route);

/* Each call_begin() is answered by one of these, once gRPC has let go of the call. */
void server_call_ended(struct server *server, const struct route *route);
