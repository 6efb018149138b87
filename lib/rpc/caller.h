/* Who makes a call, and who may. */
#pragma once

#include <stdbool.h>
#include <string.h>

#include "lib/base/error.h"

enum role {
    ROLE_READ = 1 << 0,
    ROLE_UNTRUSTED = 1 << 1, /* submits, but sees and claims only within its own scope */
    ROLE_SUBMIT = 1 << 2,
    ROLE_ADMIN = 1 << 3,
    ROLE_JOINER = 1 << 4, /* a worker's token, which only gets it a certificate */
    ROLE_WORKER = 1 << 5,
    ROLE_LOCAL = 1 << 6, /* no credential, on a Unix socket or plain loopback: it may do all */
};

const char *role_name(enum role role);
bool role_from_name(const char *name, enum role *role);

/* The roles that a method or a route is served to. */
enum audience {
    FOR_ADMINS = ROLE_LOCAL | ROLE_ADMIN,
    FOR_TRUSTED = FOR_ADMINS | ROLE_SUBMIT,
    FOR_SUBMITTERS = FOR_TRUSTED | ROLE_UNTRUSTED,
    FOR_READERS = FOR_SUBMITTERS | ROLE_READ,
    FOR_OBSERVERS = FOR_TRUSTED | ROLE_READ, /* who may see all of the farm */
    FOR_WORKERS = ROLE_LOCAL | ROLE_WORKER,
    FOR_JOINERS = FOR_WORKERS | ROLE_JOINER,
    FOR_DRIVERS = FOR_SUBMITTERS | FOR_WORKERS,
    FOR_MEMBERS = FOR_READERS | FOR_WORKERS,
};

/* The scope of every caller but an untrusted one. */
#define SCOPE_TRUSTED "trusted"

/* It owns no memory, so it may be copied and kept. */
struct caller {
    enum role role;
    char id[16];    /* of its credential; "" for ROLE_LOCAL */
    char scope[32]; /* whose records it writes */
};

#define LOCAL_CALLER ((struct caller){ROLE_LOCAL, "", SCOPE_TRUSTED})

static inline bool caller_is_in(const struct caller *caller, enum audience audience)
{
    return (unsigned)caller->role & (unsigned)audience;
}

/* The same, with an error that names `what` and those who may use it. */
bool caller_check(const struct caller *caller, enum audience audience, const char *what,
                  struct error *err);

static inline bool caller_equal(const struct caller *a, const struct caller *b)
{
    return strcmp(a->id, b->id) == 0;
}

static inline bool scope_is_trusted(const char *scope)
{
    return strcmp(scope, SCOPE_TRUSTED) == 0;
}
