/* P-256 keys, and random text. What only a lack of memory could fail aborts. */
#pragma once

#include <openssl/evp.h>

#include "lib/base/error.h"

void auto_key(EVP_PKEY **key);
#define AUTO_KEY __attribute__((cleanup(auto_key))) EVP_PKEY *

void auto_bio(BIO **bio);
#define AUTO_BIO __attribute__((cleanup(auto_bio))) BIO *

/* What was written to a memory BIO. */
char *bio_text(BIO *bio);

/* Aborts unless OpenSSL succeeded. */
void must(bool ok);

EVP_PKEY *key_new(void);

/* A private key of any kind, in PEM, without a password. */
EVP_PKEY *key_read(const char *path, struct error *err);
char *key_pem(const EVP_PKEY *key);

/* The public half, as the 66 hex digits of its compressed point. NULL if it is not P-256. */
char *key_public_text(const EVP_PKEY *key);

/* NULL if the text is no such point. */
EVP_PKEY *key_from_public_text(const char *text);

char *random_hex(size_t bytes);
