#include "coordinator/database.h"

#include "coordinator/message.h"
#include "coordinator/work.h"
#include "lib/base/clock.h"
#include "lib/base/lock.h"
#include "lib/base/str.h"

/* Entry N takes a database from version N, kept in user_version, to the next. Only add to it. */
static const char *const MIGRATIONS[] = {
    "CREATE TABLE counters (name TEXT PRIMARY KEY, value INTEGER NOT NULL);"
    "INSERT INTO counters VALUES ('epoch', 0);"

    /* `request` is a packed BuildRequest, or NULL for a build that its client drives. */
    "CREATE TABLE builds (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL,"
    "  scope TEXT NOT NULL, request BLOB, state TEXT NOT NULL, cancelled INTEGER NOT NULL,"
    "  created_ms INTEGER NOT NULL, finished_ms INTEGER NOT NULL, report TEXT NOT NULL);"
    "CREATE INDEX unfinished_builds ON builds (id) WHERE finished_ms = 0;"

    "CREATE TABLE events (build INTEGER NOT NULL, sequence INTEGER NOT NULL,"
    "  time_ms INTEGER NOT NULL, type TEXT NOT NULL, data TEXT NOT NULL,"
    "  PRIMARY KEY (build, sequence));"

    /* `result` is a packed ActionResult. */
    "CREATE TABLE results (action TEXT PRIMARY KEY, result BLOB NOT NULL, tool TEXT NOT NULL,"
    "  wall_ms INTEGER NOT NULL, cpu_ms INTEGER NOT NULL, peak_bytes INTEGER NOT NULL,"
    "  used_ms INTEGER NOT NULL);"

    /* A newer record has a higher id. `blobs` holds digests, with a space after each. */
    "CREATE TABLE records (id INTEGER PRIMARY KEY, scope TEXT NOT NULL, kind TEXT NOT NULL,"
    "  key TEXT NOT NULL, subject TEXT NOT NULL, build INTEGER NOT NULL,"
    "  created_ms INTEGER NOT NULL, value TEXT NOT NULL, blobs TEXT NOT NULL,"
    "  ingredients TEXT NOT NULL);"
    "CREATE INDEX records_by_key ON records (scope, kind, key);",

    /* `name` is the base name of the source that a row is about. `steps` holds actions. */
    "ALTER TABLE events ADD COLUMN name TEXT;"
    "CREATE INDEX events_by_name ON events (name, build) WHERE name IS NOT NULL;"
    "ALTER TABLE records ADD COLUMN name TEXT GENERATED ALWAYS AS"
    "  (substr(subject, length(rtrim(subject, replace(subject, '/', ''))) + 1)) VIRTUAL;"
    "CREATE INDEX records_by_name ON records (name);"
    "DROP INDEX records_by_key; CREATE INDEX records_by_key ON records (key);"
    "ALTER TABLE records ADD COLUMN steps TEXT NOT NULL DEFAULT '';"
    "ALTER TABLE records ADD COLUMN used_ms INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE records ADD COLUMN checksum TEXT NOT NULL DEFAULT '';"
    "UPDATE records SET used_ms = created_ms, checksum = checksum(scope, kind, key, value, blobs);"
    "ALTER TABLE results ADD COLUMN checksum TEXT NOT NULL DEFAULT '';"
    "UPDATE results SET checksum = checksum(action, result);"

    /* When each blob was last asked for, and why the records that left last did so. */
    "CREATE TABLE uses (digest TEXT PRIMARY KEY, used_ms INTEGER NOT NULL) WITHOUT ROWID;"
    "CREATE TABLE removals (key TEXT NOT NULL, time_ms INTEGER NOT NULL, reason TEXT NOT NULL);"

    /* The blobs' size starts above any limit, so that the first look measures it. */
    "INSERT INTO counters VALUES ('blob_bytes', 1 << 62);",

    /* See listing.h. `listed_ms` is 0 until it is listed; `turn` rises each time that it is. */
    "CREATE TABLE wheels (id INTEGER PRIMARY KEY AUTOINCREMENT, build INTEGER NOT NULL,"
    "  tag TEXT NOT NULL, name TEXT NOT NULL, project TEXT NOT NULL, source TEXT NOT NULL,"
    "  entry TEXT NOT NULL, files TEXT NOT NULL, failed INTEGER NOT NULL,"
    "  listed_ms INTEGER NOT NULL DEFAULT 0, turn INTEGER NOT NULL DEFAULT 0, yanked TEXT,"
    "  UNIQUE (tag, name));"
    "CREATE INDEX wheels_by_project ON wheels (project);"
    "CREATE INDEX wheels_by_build ON wheels (build);",

    /* See history.h and roster.h. */
    "CREATE TABLE step_costs (key TEXT PRIMARY KEY, guess_ms INTEGER NOT NULL,"
    "  guess_bytes INTEGER NOT NULL, wall_ms INTEGER NOT NULL, peak_bytes INTEGER NOT NULL,"
    "  learned_ms INTEGER NOT NULL) WITHOUT ROWID;"
    "CREATE TABLE barred_workers (name TEXT PRIMARY KEY, removed INTEGER NOT NULL) WITHOUT ROWID;",

    /* See check_verdict.h. */
    "CREATE TABLE checks (sha256 TEXT NOT NULL, scope TEXT NOT NULL, gpu TEXT NOT NULL,"
    "  key TEXT NOT NULL, failed INTEGER NOT NULL, result TEXT NOT NULL,"
    "  PRIMARY KEY (sha256, scope, gpu));",

    /* Tells this farm's backups from another's. */
    "INSERT INTO counters VALUES ('identity', random());",

    /* Times of use that have yet to be moved into `uses`, in the order of their rounds. */
    "CREATE TABLE new_uses (digest TEXT NOT NULL, used_ms INTEGER NOT NULL);",

    /* The names that `cache forget` was given while a bucket was set, and when. */
    "CREATE TABLE forgotten (name TEXT PRIMARY KEY, time_ms INTEGER NOT NULL) WITHOUT ROWID;",
};

struct database {
    char *path;
    struct sql writer, reader, scanner;
    pthread_mutex_t reader_mutex, scanner_mutex;
    int64_t epoch;

    uv_idle_t kick; /* so that one turn of the loop makes one group */
    struct list waiting, group;
    struct work work;

    struct error failure;
    void (*broken)(void *context, const struct error *err);
    void *context;
};

static void compute_checksum(sqlite3_context *context, int count, sqlite3_value **values)
{
    AUTO(hasher) hasher = {0};
    for (int i = 0; i < count; i++) {
        const void *bytes = sqlite3_value_blob(values[i]);
        int length = sqlite3_value_bytes(values[i]);
        char prefix[16];
        hasher_add(&hasher, prefix, (size_t)snprintf(prefix, sizeof(prefix), "%d:", length));
        hasher_add(&hasher, bytes ? bytes : "", (size_t)length);
    }
    sqlite3_result_text(context, hasher_finish(&hasher).hex, 32, SQLITE_TRANSIENT);
}

static bool open_connection(struct sql *sql, const char *path, struct error *err)
{
    if (!sql_open(sql, path, NULL, err))
        return false;
    if (sqlite3_create_function(sql->handle, "checksum", -1, SQLITE_UTF8 | SQLITE_DETERMINISTIC,
                                NULL, compute_checksum, NULL, NULL) != SQLITE_OK)
        abort();
    return true;
}

static bool migrate(struct sql *sql, const char *path, struct error *err)
{
    int64_t version = 0, newest = COUNT_OF(MIGRATIONS);
    if (!sql_number(sql, "PRAGMA user_version", NULL, &version, err))
        return false;
    if (version < 0 || version > newest) {
        error_set(err, ERROR_SYSTEM, "%s was written by a newer Wheelfarm", path);
        error_cause(err, "its format is %lld, and this release knows up to %lld",
                    (long long)version, (long long)newest);
        return error_hint(err, "upgrade Wheelfarm, or use another home");
    }
    if (!sql_set_up(sql, err))
        return false;
    for (; version < newest; version++) {
        AUTO_FREE char *script = str_format("BEGIN; %s PRAGMA user_version = %d; COMMIT",
                                            MIGRATIONS[version], (int)version + 1);
        if (!sql_script(sql, script, err))
            return false;
    }
    /* So that no commit depends on room in another folder. */
    return sql_script(sql, "PRAGMA temp_store = MEMORY", err);
}

struct database *database_open(uv_loop_t *loop, const char *path,
                               void (*broken)(void *context, const struct error *err),
                               void *context, struct error *err)
{
    struct database *database = NEW(struct database);
    database->broken = broken;
    database->context = context;
    database->path = xstrdup(path);
    pthread_mutex_init(&database->reader_mutex, NULL);
    pthread_mutex_init(&database->scanner_mutex, NULL);
    uv_idle_init(loop, &database->kick);
    database->kick.data = database;

    if (open_connection(&database->writer, path, err) && migrate(&database->writer, path, err) &&
        sql_number(&database->writer,
                   "UPDATE counters SET value = value + 1 WHERE name = 'epoch' RETURNING value",
                   NULL, &database->epoch, err) &&
        open_connection(&database->reader, path, err) &&
        open_connection(&database->scanner, path, err))
        return database;
    database_close(database);
    return NULL;
}

static void on_closed(uv_handle_t *handle)
{
    free(handle->data);
}

bool database_is_damaged(const struct database *database)
{
    return database->writer.damaged || database->reader.damaged || database->scanner.damaged;
}

void database_close(struct database *database)
{
    bool damaged = database_is_damaged(database);
    sql_release(&database->scanner);
    sql_release(&database->reader);
    sql_release(&database->writer);
    if (damaged)
        sql_set_aside(database->path);
    free(database->path);
    pthread_mutex_destroy(&database->reader_mutex);
    pthread_mutex_destroy(&database->scanner_mutex);
    uv_close((uv_handle_t *)&database->kick, on_closed);
}

uint64_t database_epoch(const struct database *database)
{
    return (uint64_t)database->epoch;
}

static bool commit_group(struct work *work, struct error *err)
{
    struct database *database = CONTAINER_OF(work, struct database, work);
    if (database->failure.kind != ERROR_NONE) {
        *err = database->failure;
        return false;
    }
    bool ok = sql_run(&database->writer, "BEGIN IMMEDIATE", NULL, err);
    LIST_EACH (change, &database->group, struct change, link)
        ok = ok && (!change->write || change->write(change, &database->writer, err));
    return (ok && sql_run(&database->writer, "COMMIT", NULL, err)) ||
           error_retitle(err, ERROR_SYSTEM, "the coordinator cannot save its state");
}

static void on_kick(uv_idle_t *kick);

static void on_committed(struct work *work, const struct error *failure)
{
    struct database *database = CONTAINER_OF(work, struct database, work);
    bool newly_broken = failure && database->failure.kind == ERROR_NONE;
    LIST_EACH (change, &database->group, struct change, link)
        change->done(change, failure);
    database->group = (struct list){0};
    if (newly_broken) {
        database->failure = *failure;
        database->broken(database->context, failure);
    }
    if (database->waiting.first)
        uv_idle_start(&database->kick, on_kick);
}

static void on_kick(uv_idle_t *kick)
{
    struct database *database = kick->data;
    uv_idle_stop(kick);
    database->group = database->waiting;
    database->waiting = (struct list){0};
    LIST_EACH (change, &database->group, struct change, link)
        if (change->seal)
            change->seal(change);
    work_start(kick->loop, &database->work, commit_group, on_committed);
}

void database_change(struct database *database, struct change *change)
{
    list_append(&database->waiting, &change->link);
    if (!database->group.first)
        uv_idle_start(&database->kick, on_kick);
}

struct acknowledgement {
    struct change change;
    struct call *call;
    void *reply;
};

static void on_acknowledged(struct change *change, const struct error *failure)
{
    AUTO_FREE struct acknowledgement *ack = CONTAINER_OF(change, struct acknowledgement, change);
    AUTO_MESSAGE void *reply = ack->reply;
    call_conclude(ack->call, reply, failure);
}

void database_acknowledge(struct database *database, struct call *call, const void *reply)
{
    struct acknowledgement *ack = NEW(struct acknowledgement);
    *ack = (struct acknowledgement){{.done = on_acknowledged}, call, message_copy(reply)};
    database_change(database, &ack->change);
}

bool database_read(struct database *database, const char *text, const struct sql_value *values,
                   bool (*row)(void *context, sqlite3_stmt *row), void *context, struct error *err)
{
    LOCK(&database->reader_mutex);
    return sql_each(&database->reader, text, values, row, context, err);
}

bool database_scan(struct database *database, const char *text, const struct sql_value *values,
                   bool (*row)(void *context, sqlite3_stmt *row), void *context, struct error *err)
{
    LOCK(&database->scanner_mutex);
    return sql_each(&database->scanner, text, values, row, context, err);
}

bool database_check(struct database *database, struct error *err)
{
    LOCK(&database->scanner_mutex);
    return sql_check(&database->scanner, err);
}

struct touch {
    struct change change;
    const char *statement;
    struct digest_text key;
};

static bool write_touch(struct change *change, struct sql *sql, struct error *err)
{
    struct touch *touch = CONTAINER_OF(change, struct touch, change);
    return sql_run(sql, touch->statement,
                   SQL_VALUES(SQL_INT(clock_wall_ms()), SQL_TEXT(touch->key.text)), err);
}

static void on_touched(struct change *change, const struct error *failure)
{
    (void)failure;
    free(CONTAINER_OF(change, struct touch, change));
}

void database_touch(struct database *database, const char *statement, const struct digest *key)
{
    struct touch *touch = NEW(struct touch);
    *touch =
        (struct touch){{.write = write_touch, .done = on_touched}, statement, digest_text(key)};
    database_change(database, &touch->change);
}
