#include "lib/access/certificate.h"

#include <arpa/inet.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/mem.h"
#include "lib/base/str.h"

enum {
    BACKDATE_S = 24 * 3600, /* for clocks that are behind ours */
    SERIAL_BITS = 127,
    CHAIN_LIMIT = 1 << 20,
};

static void auto_x509(X509 **certificate)
{
    X509_free(*certificate);
}
#define AUTO_X509 __attribute__((cleanup(auto_x509))) X509 *

static void extend(X509 *certificate, X509 *issuer, int nid, const char *value)
{
    X509V3_CTX context = {0};
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, &context, nid, value);
    must(extension && X509_add_ext(certificate, extension, -1));
    X509_EXTENSION_free(extension);
}

/* `issuer` is NULL for the authority's own. */
static X509 *draft(X509 *issuer, EVP_PKEY *key, const char *name)
{
    X509 *certificate = X509_new();
    must(certificate && X509_set_version(certificate, X509_VERSION_3) &&
         X509_set_pubkey(certificate, key) &&
         X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_UTF8,
                                    (const unsigned char *)name, -1, -1, 0) &&
         X509_set_issuer_name(certificate, X509_get_subject_name(issuer ?: certificate)));
    extend(certificate, certificate, NID_subject_key_identifier, "hash");
    return certificate;
}

static X509 *draft_authority(EVP_PKEY *key)
{
    AUTO_FREE char *text = key_public_text(key);
    AUTO_FREE char *name = str_format("Wheelfarm authority %.16s", text + 2);
    X509 *own = draft(NULL, key, name);
    must(ASN1_INTEGER_set(X509_get_serialNumber(own), 1) &&
         ASN1_TIME_set_string_X509(X509_getm_notBefore(own), "20200101000000Z") &&
         ASN1_TIME_set_string_X509(X509_getm_notAfter(own), "99991231235959Z"));
    extend(own, own, NID_basic_constraints, "critical,CA:TRUE,pathlen:0");
    extend(own, own, NID_key_usage, "critical,keyCertSign");
    return own;
}

static char *sign(X509 *certificate, EVP_PKEY *signer)
{
    AUTO_BIO bio = BIO_new(BIO_s_mem());
    must(X509_sign(certificate, signer, EVP_sha256()) && PEM_write_bio_X509(bio, certificate));
    return bio_text(bio);
}

char *certificate_of_authority(EVP_PKEY *authority)
{
    AUTO_X509 own = draft_authority(authority);
    return sign(own, authority);
}

char *certificate_of_pin(EVP_PKEY *authority)
{
    AUTO_X509 own = draft_authority(authority);
    AUTO_KEY signer = key_new();
    return sign(own, signer);
}

static X509 *draft_leaf(EVP_PKEY *authority, EVP_PKEY *key, const char *name, const char *purpose,
                        int64_t expires_ms)
{
    AUTO_X509 issuer = draft_authority(authority);
    X509 *leaf = draft(issuer, key, name);
    BIGNUM *serial = BN_new();
    must(serial && BN_rand(serial, SERIAL_BITS, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
         BN_to_ASN1_INTEGER(serial, X509_get_serialNumber(leaf)) &&
         ASN1_TIME_set(X509_getm_notBefore(leaf), clock_wall_ms() / 1000 - BACKDATE_S) &&
         ASN1_TIME_set(X509_getm_notAfter(leaf), expires_ms / 1000));
    BN_free(serial);
    extend(leaf, issuer, NID_authority_key_identifier, "keyid:always");
    extend(leaf, issuer, NID_basic_constraints, "critical,CA:FALSE");
    extend(leaf, issuer, NID_key_usage, "critical,digitalSignature");
    extend(leaf, issuer, NID_ext_key_usage, purpose);
    return leaf;
}

char *certificate_for_server(EVP_PKEY *authority, EVP_PKEY *key, const struct strvec *hosts,
                             int64_t expires_ms)
{
    AUTO_X509 leaf = draft_leaf(authority, key, "farm-coordinator", "serverAuth", expires_ms);
    GENERAL_NAMES *names = GENERAL_NAMES_new();
    for (size_t i = 0; i < hosts->count; i++) {
        struct in6_addr number;
        const char *host = hosts->items[i];
        bool numeric = inet_pton(AF_INET, host, &number) || inet_pton(AF_INET6, host, &number);
        GENERAL_NAME *name =
            a2i_GENERAL_NAME(NULL, NULL, NULL, numeric ? GEN_IPADD : GEN_DNS, host, 0);
        must(name && sk_GENERAL_NAME_push(names, name));
    }
    must(X509_add1_ext_i2d(leaf, NID_subject_alt_name, names, 0, X509V3_ADD_DEFAULT) > 0);
    GENERAL_NAMES_free(names);
    return sign(leaf, authority);
}

char *certificate_for_worker(EVP_PKEY *authority, EVP_PKEY *key, const char *id, int64_t expires_ms)
{
    AUTO_X509 leaf = draft_leaf(authority, key, id, "clientAuth", expires_ms);
    return sign(leaf, authority);
}

bool certificate_read(struct certificate *certificate, const char *path, const EVP_PKEY *key,
                      struct error *err)
{
    AUTO(strbuf) text = {0};
    if (!file_read(path, CHAIN_LIMIT, &text, err))
        return false;
    AUTO_BIO in = BIO_new_mem_buf(strbuf_str(&text), -1);
    AUTO_X509 first = PEM_read_bio_X509(in, NULL, NULL, NULL);
    struct tm end;
    bool valid = first && ASN1_TIME_to_tm(X509_get0_notAfter(first), &end);
    bool matches = valid && X509_check_private_key(first, key);

    /* Written anew, so that nothing but certificates is passed on. */
    AUTO_BIO out = BIO_new(BIO_s_mem());
    for (X509 *next = MOVE(first); next; next = PEM_read_bio_X509(in, NULL, NULL, NULL)) {
        must(PEM_write_bio_X509(out, next));
        X509_free(next);
    }
    ERR_clear_error();
    if (!matches)
        return error_set(err, ERROR_INVALID,
                         valid ? "the first certificate in %s is for another key"
                               : "%s holds no certificate in PEM",
                         path);
    *certificate = (struct certificate){bio_text(out), (int64_t)timegm(&end) * 1000};
    return true;
}

void certificate_release(struct certificate *certificate)
{
    free(MOVE(certificate->pem));
}
