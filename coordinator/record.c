#include "coordinator/record.h"

#include "coordinator/build.h"
#include "coordinator/message.h"
#include "coordinator/work.h"
#include "lib/base/clock.h"
#include "lib/base/str.h"

enum {
    VALUES_PER_KEY = 8,
    KIND_LIMIT = 64,
};

/* One LookUp or Remember. It may outlive the build. */
struct errand {
    struct work work;
    struct change change;
    struct coordinator *co;
    struct call *call;
    uint64_t build;
    char *scope;
    const char *kind;
    struct digest_text key;

    const Farm__Record *record; /* to remember */
    struct strbuf blobs;
    Farm__RecordList *found;
};

static void errand_end(struct errand *errand, const struct error *failure)
{
    call_conclude(errand->call, errand->found, failure);
    message_free(errand->found);
    strbuf_release(&errand->blobs);
    free(errand->scope);
    free(errand);
}

/* NULL once it has ended the call. */
static struct errand *errand_new(struct coordinator *co, struct call *call,
                                 const Farm__Lease *lease, const char *kind,
                                 const Reapi__Digest *key)
{
    struct build *build = build_of_lease(co, lease, call);
    if (!build)
        return NULL;
    struct error err;
    struct digest digest;
    if (!kind[0] || strlen(kind) > KIND_LIMIT) {
        call_refuse(call, GRPC_STATUS_INVALID_ARGUMENT, "a record's kind must have 1 to %d bytes",
                    KIND_LIMIT);
        return NULL;
    }
    if (!wire_digest_read(key, &digest, &err)) {
        call_fail(call, &err);
        return NULL;
    }
    struct errand *errand = NEW(struct errand);
    *errand = (struct errand){
        .co = co,
        .call = call,
        .build = build->journal.id,
        .scope = xstrdup(build->journal.scope),
        .kind = kind,
        .key = digest_text(&digest),
    };
    return errand;
}

static Reapi__Digest *digest_message(const struct digest *digest)
{
    Reapi__Digest message = wire_digest(digest);
    return message_copy(&message);
}

static bool take_record(void *context, sqlite3_stmt *row)
{
    struct errand *errand = context;
    AUTO_MESSAGE Farm__Record *record = message_new(&farm__record__descriptor);
    AUTO(strvec) digests = {0};
    strvec_push(&digests, errand->key.text);
    strvec_split(&digests, sql_text(row, 2), " ");
    for (size_t i = 0; i < digests.count; i++) {
        struct digest digest;
        struct error err;
        if (!digest_parse(digests.items[i], &digest, &err))
            return true;
        *(i ? ARRAY_PUSH(record->blobs, record->n_blobs) : &record->key) = digest_message(&digest);
    }
    record->kind = xstrdup(errand->kind);
    record->subject = xstrdup(sql_text(row, 0));
    record->value_json = xstrdup(sql_text(row, 1));
    *ARRAY_PUSH(errand->found->records, errand->found->n_records) = MOVE(record);
    return true;
}

static bool check_blobs(struct store *store, const Farm__Record *record, struct error *err)
{
    for (size_t i = 0; i < record->n_blobs; i++) {
        struct digest digest;
        if (!wire_digest_read(record->blobs[i], &digest, err))
            return false;
        if (!store_verify(store, &digest, err))
            return error_retitle(err, ERROR_INVALID, "the record names a blob that is not stored");
    }
    return true;
}

static bool look_up(struct work *work, struct error *err)
{
    struct errand *errand = CONTAINER_OF(work, struct errand, work);
    Farm__RecordList *found = errand->found = message_new(&farm__record_list__descriptor);
    if (!database_read(
            errand->co->database,
            "SELECT subject, value, blobs FROM records"
            " WHERE scope = ? AND kind = ? AND key = ? ORDER BY id DESC",
            SQL_VALUES(SQL_TEXT(errand->scope), SQL_TEXT(errand->kind), SQL_TEXT(errand->key.text)),
            take_record, errand, err))
        return false;

    size_t kept = 0, bytes = 0;
    for (size_t i = 0; i < found->n_records; i++) {
        Farm__Record *record = found->records[i];
        size_t size = farm__record__get_packed_size(record);
        struct error ignored;
        if (bytes + size <= REPLY_BUDGET && check_blobs(errand->co->store, record, &ignored)) {
            found->records[kept++] = record;
            bytes += size;
        } else {
            message_free(record);
        }
    }
    found->n_records = kept;
    return true;
}

static void on_looked_up(struct work *work, const struct error *failure)
{
    errand_end(CONTAINER_OF(work, struct errand, work), failure);
}

void handle_look_up(void *context, struct call *call, const void *request)
{
    const Farm__LookUpRequest *look = request;
    struct errand *errand = errand_new(context, call, look->lease, look->kind, look->key);
    if (errand)
        work_start(&errand->co->loop, &errand->work, look_up, on_looked_up);
}

static bool check_record(struct work *work, struct error *err)
{
    struct errand *errand = CONTAINER_OF(work, struct errand, work);
    const Farm__Record *record = errand->record;
    AUTO_JSON *value = json_loads(record->value_json, JSON_DECODE_ANY, NULL);
    if (!value)
        return error_set(err, ERROR_INVALID, "a record's value must be JSON");
    if (!check_blobs(errand->co->store, record, err))
        return false;
    for (size_t i = 0; i < record->n_blobs; i++)
        strbuf_addf(&errand->blobs, "%s/%lld ", record->blobs[i]->hash,
                    (long long)record->blobs[i]->size_bytes);
    return true;
}

static bool write_record(struct change *change, struct sql *sql, struct error *err)
{
    struct errand *errand = CONTAINER_OF(change, struct errand, change);
    const struct sql_value values[] = {
        SQL_TEXT(errand->scope),
        SQL_TEXT(errand->kind),
        SQL_TEXT(errand->key.text),
        SQL_TEXT(errand->record->value_json),
        SQL_INT(VALUES_PER_KEY),
        SQL_TEXT(errand->record->subject),
        SQL_INT(errand->build),
        SQL_INT(clock_wall_ms()),
        SQL_TEXT(strbuf_str(&errand->blobs)),
        SQL_TEXT(errand->record->ingredients_json),
    };
    return sql_run(sql,
                   "DELETE FROM records WHERE scope = ?1 AND kind = ?2 AND key = ?3 AND value = ?4",
                   values, err) &&
           sql_run(sql, "INSERT INTO records VALUES (NULL, ?1, ?2, ?3, ?6, ?7, ?8, ?4, ?9, ?10)",
                   values, err) &&
           sql_run(sql,
                   "DELETE FROM records WHERE id IN (SELECT id FROM records"
                   " WHERE scope = ?1 AND kind = ?2 AND key = ?3"
                   " ORDER BY id DESC LIMIT -1 OFFSET ?5)",
                   values, err);
}

static void on_record_written(struct change *change, const struct error *failure)
{
    errand_end(CONTAINER_OF(change, struct errand, change), failure);
}

static void on_record_checked(struct work *work, const struct error *failure)
{
    struct errand *errand = CONTAINER_OF(work, struct errand, work);
    if (failure) {
        errand_end(errand, failure);
        return;
    }
    errand->change = (struct change){.write = write_record, .done = on_record_written};
    database_change(errand->co->database, &errand->change);
}

void handle_remember(void *context, struct call *call, const void *request)
{
    const Farm__RememberRequest *remember = request;
    const Farm__Record *record = remember->record;
    struct errand *errand = errand_new(context, call, remember->lease, record ? record->kind : "",
                                       record ? record->key : NULL);
    if (!errand)
        return;
    errand->record = record;
    work_start(&errand->co->loop, &errand->work, check_record, on_record_checked);
}
