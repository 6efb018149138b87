/*
 * What a worker that has joined a farm keeps in HOME/identity: its key, its certificate, the
 * authority that it trusts, and the coordinator's address.
 */
#pragma once

#include "lib/base/cancel.h"
#include "lib/rpc/tls.h"

#define IDENTITY_FOLDER "identity"

/* {0} is that of a worker which has not joined, and so has no TLS. */
struct identity {
    char *dir, *address;
    struct login login;

    struct cancel stop;
    pthread_t renewer;
    bool renewing;
};

/* The address that the worker in this home has joined, or NULL. */
char *identity_address(const char *home);

/*
 * Joins with the token's line, unless the home has a good certificate from that very token. If that
 * fails, the home keeps what it had. `address` replaces the token's, and may be NULL.
 */
bool identity_join(const char *home, const char *line, const char *address, const char *name,
                   struct error *err);

/* On a zeroed struct. Keeps the certificate fresh until it is released. */
bool identity_open(struct identity *identity, const char *home, const char *address,
                   struct error *err);
void identity_release(struct identity *identity);

/* False once the certificate has expired, which a failed handshake would not say. */
bool identity_check(const struct identity *identity, struct error *err);
