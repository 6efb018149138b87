/* An S3 bucket, or what speaks its protocol. libcurl signs the requests. */
#include "lib/base/path.h"
#include "lib/base/str.h"
#include "lib/index/entry.h"
#include "lib/publish/kinds.h"
#include "lib/publish/remote.h"

#define PUT_LIMIT (UINT64_C(5) << 30)
#define LOWER "abcdefghijklmnopqrstuvwxyz0123456789"

struct s3 {
    struct target target;
    char *sigv4;
    const char *key_id, *key, *session; /* among the secrets */
};

static struct s3 *s3_of(struct target *target)
{
    return CONTAINER_OF(target, struct s3, target);
}

/* The server checks the body against the hash, so damage on the way stores nothing. */
static bool send_signed(struct s3 *s3, const char *path, const struct digest *body,
                        struct http *http, struct error *err)
{
    AUTO_FREE char *escaped = entry_escape(path);
    http->url = str_format("%s/%s", s3->target.url, escaped);
    http->sigv4 = s3->sigv4;
    http->user = s3->key_id;
    http->password = s3->key;
    http->cancel = s3->target.cancel;
    strvec_pushf(&http->headers, "x-amz-content-sha256: %s", body->hex);
    if (s3->session)
        strvec_pushf(&http->headers, "x-amz-security-token: %s", s3->session);
    return http_run(http, err);
}

/* Beside its code, an answer may quote the request, session token and all. */
static bool explain(const struct http *http, struct error *err)
{
    const char *code = strstr(strbuf_str(&http->body), "<Code>");
    code = code ? code + strlen("<Code>") : "no reason was given";
    error_cause(err, "%.*s", (int)strcspn(code, "<"), code);
    if (err->kind == ERROR_INVALID)
        error_hint(err, "check the bucket, AWS_REGION and the keys, which need s3:PutObject, "
                        "s3:GetObject and s3:ListBucket");
    return false;
}

static bool look(struct target *target, const char *path, struct sighting *seen, struct error *err)
{
    AUTO(http) http = {0};
    struct digest empty = digest_of("", 0);
    if (!send_signed(s3_of(target), path, &empty, &http, err))
        return false;
    /* Some servers would make the bucket at the first PUT, whatever the typing error. */
    if (http.status == 404 && strstr(strbuf_str(&http.body), "<Code>NoSuchBucket<"))
        return http_check(&http, err) || explain(&http, err);
    return remote_sighting(&http, seen, err) || explain(&http, err);
}

static bool add(struct target *target, const struct parcel *parcels, size_t count,
                const char *summary, bool *raced, struct error *err)
{
    (void)summary;
    for (const struct parcel *parcel = parcels; parcel < parcels + count; parcel++)
        if (parcel->digest.size > PUT_LIMIT)
            return error_set(err, ERROR_INVALID, "%s is past S3's limit of 5 GiB for one upload",
                             path_base(parcel->path));
    for (const struct parcel *parcel = parcels; parcel < parcels + count && !*raced; parcel++) {
        AUTO(http) http = {.put = parcel->local, .length = parcel->digest.size};
        strvec_push(&http.headers, "If-None-Match: *");
        if (!send_signed(s3_of(target), parcel->path, &parcel->digest, &http, err))
            return false;
        *raced = http.status == 412 || http.status == 409;
        if (!*raced && !http_check(&http, err))
            return explain(&http, err);
    }
    return true;
}

static void release(struct target *target)
{
    free(s3_of(target)->sigv4);
}

static const struct target_kind KIND = {.look = look, .add = add, .release = release};

static bool read_keys(struct s3 *s3, struct error *err)
{
    static const char *const names[] = {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY",
                                        "AWS_SESSION_TOKEN"};
    const char **members[] = {&s3->key_id, &s3->key, &s3->session};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *text = remote_variable(names[i]);
        if (text && !(*members[i] = remote_secret(&s3->target, names[i], text, err)))
            return false;
    }
    if (s3->key_id && s3->key)
        return true;
    error_set(err, ERROR_INVALID, "there are no credentials for S3");
    return error_hint(err, "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
}

/* A certificate for *.s3.… does not cover a bucket with a dot in its name. */
static char *bucket_url(const char *bucket, const char *region, struct error *err)
{
    const char *name =
        remote_variable("AWS_ENDPOINT_URL_S3") ? "AWS_ENDPOINT_URL_S3" : "AWS_ENDPOINT_URL";
    if (remote_variable(name)) {
        AUTO_FREE char *endpoint = remote_endpoint(name, remote_variable(name), err);
        return endpoint ? str_format("%s/%s", endpoint, bucket) : NULL;
    }
    return strchr(bucket, '.') ? str_format("https://s3.%s.amazonaws.com/%s", region, bucket)
                               : str_format("https://%s.s3.%s.amazonaws.com", bucket, region);
}

bool s3_open(const char *text, struct target **target, struct error *err)
{
    struct s3 *s3 = NEW(struct s3);
    s3->target.kind = &KIND;
    *target = &s3->target;

    AUTO(strvec) parts = {0};
    strvec_split(&parts, text, "/");
    AUTO_FREE char *whole = strvec_join(&parts, "/");
    if (!path_is_plain(whole) || parts.items[0][strspn(parts.items[0], LOWER "-.")]) {
        error_set(err, ERROR_INVALID, "that is not a bucket's name, with or without a prefix");
        return error_hint(err, "write it as in s3://my-bucket/some/prefix");
    }
    const char *region =
        remote_variable("AWS_REGION") ?: remote_variable("AWS_DEFAULT_REGION") ?: "us-east-1";
    if (region[strspn(region, LOWER "-")])
        return error_set(err, ERROR_INVALID, "'%.80s' is not a region", region);
    s3->sigv4 = str_format("aws:amz:%s:s3", region);

    AUTO_FREE char *bucket = bucket_url(parts.items[0], region, err);
    AUTO_FREE char *prefix = entry_escape(whole + strlen(parts.items[0]));
    if (bucket)
        s3->target.url = str_format("%s%s", bucket, prefix);
    return bucket && read_keys(s3, err);
}
