/* A farm's certificate authority, and the certificates that its coordinator shows. */
#pragma once

#include "lib/access/certificate.h"

/* The caller fills the first group of members, and zeroes the rest. */
struct authority {
    char *dir;
    struct strvec hosts;               /* for the coordinator's certificate */
    const char *chain_file, *key_file; /* the operator's own, or NULL */

    EVP_PKEY *key;
    char *pin, *certificate;
    /* As tls_offer_set() takes them: the operator's, if any, and then the authority's. */
    struct strvec pairs;
    int64_t reissue_ms;
    bool complained;
};

/* The key is in `dir`; if there is none, one is made. Fine if it is open already. */
bool authority_open(struct authority *authority, struct error *err);
void authority_release(struct authority *authority);

/* True if `pairs` has changed: ours was due, or the operator has replaced theirs. */
bool authority_refresh(struct authority *authority);
