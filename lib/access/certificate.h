/*
 * The certificates that a farm's authority signs, in PEM. The authority's own follows from its
 * public key alone, so a token that holds that key is all that a client needs to trust it.
 */
#pragma once

#include "lib/access/key.h"
#include "lib/base/strvec.h"

/* Self-signed. */
char *certificate_of_authority(EVP_PKEY *authority);

/*
 * The same from the public key, signed by a throw-away one: OpenSSL does not check the signature of
 * a certificate that it is told to trust.
 */
char *certificate_of_pin(EVP_PKEY *authority);

/* `hosts` are DNS names and IP addresses. */
char *certificate_for_server(EVP_PKEY *authority, EVP_PKEY *key, const struct strvec *hosts,
                             int64_t expires_ms);
char *certificate_for_worker(EVP_PKEY *authority, EVP_PKEY *key, const char *id,
                             int64_t expires_ms);

/* {0} is empty. */
struct certificate {
    char *pem; /* the file's whole chain */
    int64_t expires_ms;
};

/* Its first certificate must be for `key`. */
bool certificate_read(struct certificate *certificate, const char *path, const EVP_PKEY *key,
                      struct error *err);
void certificate_release(struct certificate *certificate);
