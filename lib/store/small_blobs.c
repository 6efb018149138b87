#include "lib/store/small_blobs.h"

#include "lib/base/lock.h"
#include "lib/base/log.h"
#include "lib/base/mem.h"
#include "lib/store/sql.h"

/* Its version is the store's layout. `digest` is HEX/SIZE. */
static const char SCHEMA[] =
    "PRAGMA page_size = 16384; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
    "PRAGMA cache_size = -16384;"
    "CREATE TABLE IF NOT EXISTS blobs (digest TEXT PRIMARY KEY, bytes BLOB NOT NULL)";

/* It locks the file once for the whole process, so that a look-up makes no system call. */
static const char VFS[] = "unix-excl";

/* Two connections, so that no reader waits for a sync. */
struct small_blobs {
    struct sql reader, writer;
    pthread_mutex_t reading, writing;
};

struct small_blobs *small_blobs_open(const char *path, struct error *err)
{
    struct small_blobs *small = NEW(struct small_blobs);
    if (sql_open(&small->writer, path, VFS, err) && sql_script(&small->writer, SCHEMA, err) &&
        sql_open(&small->reader, path, VFS, err))
        return small;
    small_blobs_free(small);
    return NULL;
}

void small_blobs_free(struct small_blobs *small)
{
    if (!small)
        return;
    sql_release(&small->reader);
    sql_release(&small->writer);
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

bool small_blobs_put(struct small_blobs *small, const struct blob_list *blobs, struct error *err)
{
    LOCK(&small->writing);
    bool ok = sql_run(&small->writer, "BEGIN IMMEDIATE", NULL, err);
    for (size_t i = 0; ok && i < blobs->count; i++) {
        const struct blob *blob = &blobs->items[i];
        struct digest_text name = digest_text(&blob->digest);
        ok = sql_run(&small->writer, "INSERT OR IGNORE INTO blobs VALUES (?, ?)",
                     SQL_VALUES(SQL_TEXT(name.text), SQL_BLOB(blob->data, blob->digest.size)), err);
    }
    if (ok && sql_run(&small->writer, "COMMIT", NULL, err))
        return true;
    struct error ignored; /* some faults have rolled it back already */
    sql_run(&small->writer, "ROLLBACK", NULL, &ignored);
    return false;
}

void small_blobs_remove(struct small_blobs *small, const struct digest *digest)
{
    struct digest_text name = digest_text(digest);
    struct error err;
    LOCK(&small->writing);
    if (!sql_run(&small->writer, "DELETE FROM blobs WHERE digest = ?",
                 SQL_VALUES(SQL_TEXT(name.text)), &err))
        log_warning("%s", err.message);
}
