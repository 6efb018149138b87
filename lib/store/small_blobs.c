#include "lib/store/small_blobs.h"

#include <stdatomic.h>

#include "lib/base/lock.h"
#include "lib/base/mem.h"
#include "lib/base/str.h"
#include "lib/store/sql.h"

/* Its version is the store's layout. `digest` is HEX/SIZE. */
static const char SCHEMA[] =
    "CREATE TABLE IF NOT EXISTS blobs (digest TEXT PRIMARY KEY, bytes BLOB NOT NULL)";

static const char PAGE_SIZE[] = "PRAGMA page_size = 16384";

/* It locks the file once for the whole process, so that a look-up makes no system call. */
static const char VFS[] = "unix-excl";

/* Lives on the stack of the thread that waits for it. */
struct put {
    const struct blob_list *blobs;
    struct error *err;
    bool done, ok;
    struct put *next;
};

/* Two connections, so that no reader waits for a sync. */
struct small_blobs {
    struct sql reader, writer;
    pthread_mutex_t reading, writing;
    _Atomic(struct put *) waiting; /* whoever gets `writing` next commits them all */
    char *path;
};

struct small_blobs *small_blobs_open(const char *path, struct error *err)
{
    struct small_blobs *small = NEW(struct small_blobs);
    small->path = xstrdup(path);
    if (sql_open(&small->writer, path, VFS, err) && sql_script(&small->writer, PAGE_SIZE, err) &&
        sql_set_up(&small->writer, err) && sql_script(&small->writer, SCHEMA, err) &&
        sql_open(&small->reader, path, VFS, err))
        return small;
    small_blobs_free(small);
    return NULL;
}

bool small_blobs_are_damaged(struct small_blobs *small)
{
    return small->reader.damaged || small->writer.damaged;
}

void small_blobs_free(struct small_blobs *small)
{
    if (!small)
        return;
    bool damaged = small_blobs_are_damaged(small);
    sql_release(&small->reader);
    sql_release(&small->writer);
    if (damaged)
        sql_set_aside(small->path);
    free(small->path);
    free(small);
}

bool small_blobs_has(struct small_blobs *small, const struct digest *digest)
{
    struct digest_text name = digest_text(digest);
    struct error err; /* it counts as missing, and putting it again reports the fault */
    int64_t found = 0;
    LOCK(&small->reading);
    sql_number(&small->reader, "SELECT 1 FROM blobs WHERE digest = ?",
               SQL_VALUES(SQL_TEXT(name.text)), &found, &err);
    return found;
}

struct reading {
    struct strbuf *out;
    bool found;
};

static bool take_bytes(void *context, sqlite3_stmt *row)
{
    struct reading *reading = context;
    const void *bytes = sqlite3_column_blob(row, 0);
    strbuf_add(reading->out, bytes ? bytes : "", (size_t)sqlite3_column_bytes(row, 0));
    reading->found = true;
    return false;
}

bool small_blobs_read(struct small_blobs *small, const struct digest *digest, struct strbuf *out,
                      bool *found, struct error *err)
{
    struct digest_text name = digest_text(digest);
    struct reading reading = {out};
    LOCK(&small->reading);
    bool ok = sql_each(&small->reader, "SELECT bytes FROM blobs WHERE digest = ?",
                       SQL_VALUES(SQL_TEXT(name.text)), take_bytes, &reading, err);
    *found = reading.found;
    return ok;
}

static bool end_transaction(struct small_blobs *small, bool ok, struct error *err)
{
    if (ok && sql_run(&small->writer, "COMMIT", NULL, err))
        return true;
    struct error ignored; /* some faults have rolled it back already */
    sql_run(&small->writer, "ROLLBACK", NULL, &ignored);
    return false;
}

static bool insert_rows(struct small_blobs *small, const struct blob_list *blobs, struct error *err)
{
    for (const struct blob *blob = blobs->items; blob < blobs->items + blobs->count; blob++) {
        struct digest_text name = digest_text(&blob->digest);
        if (!sql_run(&small->writer, "INSERT OR IGNORE INTO blobs VALUES (?, ?)",
                     SQL_VALUES(SQL_TEXT(name.text), SQL_BLOB(blob->data, blob->digest.size)), err))
            return false;
    }
    return true;
}

static void commit_waiting(struct small_blobs *small)
{
    struct put *group = atomic_exchange(&small->waiting, NULL);
    struct error err;
    bool ok = sql_run(&small->writer, "BEGIN IMMEDIATE", NULL, &err);
    for (struct put *put = group; ok && put; put = put->next)
        ok = insert_rows(small, put->blobs, &err);
    ok = end_transaction(small, ok, &err);
    for (struct put *put = group; put; put = put->next) {
        put->done = true;
        put->ok = ok;
        if (!ok)
            *put->err = err;
    }
}

/* All that arrive during one sync share the next. */
bool small_blobs_put(struct small_blobs *small, const struct blob_list *blobs, struct error *err)
{
    struct put put = {blobs, err, .next = small->waiting};
    while (!atomic_compare_exchange_weak(&small->waiting, &put.next, &put))
        continue;
    LOCK(&small->writing);
    if (!put.done)
        commit_waiting(small);
    return put.ok;
}

bool small_blobs_remove(struct small_blobs *small, const struct blob_list *blobs, struct error *err)
{
    LOCK(&small->writing);
    bool ok = sql_run(&small->writer, "BEGIN IMMEDIATE", NULL, err);
    for (size_t i = 0; ok && i < blobs->count; i++) {
        struct digest_text name = digest_text(&blobs->items[i].digest);
        ok = sql_run(&small->writer, "DELETE FROM blobs WHERE digest = ?",
                     SQL_VALUES(SQL_TEXT(name.text)), err);
    }
    return end_transaction(small, ok, err) &&
           sql_run(&small->writer, "PRAGMA wal_checkpoint(TRUNCATE)", NULL, err);
}

static bool take_name(void *list, sqlite3_stmt *row)
{
    struct blob_list *blobs = list;
    struct digest digest;
    struct error ignored;
    if (digest_parse(sql_text(row, 0), &digest, &ignored))
        ARRAY_PUSH(blobs->items, blobs->count)->digest = digest;
    return true;
}

/* These two take long, so they use the writer, which no look-up waits for. */
bool small_blobs_list(struct small_blobs *small, struct blob_list *blobs, struct error *err)
{
    LOCK(&small->writing);
    return sql_each(&small->writer, "SELECT digest FROM blobs", NULL, take_name, blobs, err);
}

bool small_blobs_check(struct small_blobs *small, struct error *err)
{
    LOCK(&small->writing);
    return sql_check(&small->writer, err);
}
