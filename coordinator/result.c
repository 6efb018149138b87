#include "coordinator/result.h"

#include "coordinator/message.h"
#include "lib/base/clock.h"

static bool check_blob(struct store *store, const Reapi__Digest *message, struct error *err)
{
    struct digest digest;
    return wire_digest_read(message, &digest, err) &&
           (store_verify(store, &digest, err) ||
            error_retitle(err, ERROR_INVALID, "the result names a blob that is not stored"));
}

bool result_check(struct store *store, const Reapi__ActionResult *result, struct error *err)
{
    for (size_t i = 0; i < result->n_output_files; i++)
        if (!check_blob(store, result->output_files[i]->digest, err))
            return false;
    return (!result->stdout_digest || check_blob(store, result->stdout_digest, err)) &&
           (!result->stderr_digest || check_blob(store, result->stderr_digest, err));
}

struct stored {
    Reapi__ActionResult *result;
    uint64_t wall_ms;
};

static bool take_result(void *context, sqlite3_stmt *row)
{
    *(struct stored *)context = (struct stored){
        message_from_column(&reapi__action_result__descriptor, row, 0),
        (uint64_t)sqlite3_column_int64(row, 1),
    };
    return false;
}

bool result_look_up(struct coordinator *co, const struct digest *action,
                    Reapi__ActionResult **found, uint64_t *wall_ms, struct error *err)
{
    struct stored stored = {0};
    struct digest_text key = digest_text(action);
    if (!database_read(co->database, "SELECT result, wall_ms FROM results WHERE action = ?",
                       SQL_VALUES(SQL_TEXT(key.text)), take_result, &stored, err))
        return false;
    struct error ignored;
    if (stored.result && !result_check(co->store, stored.result, &ignored))
        message_free(MOVE(stored.result));
    *found = stored.result;
    *wall_ms = stored.wall_ms;
    return true;
}

bool result_write(struct sql *sql, const struct digest *action, const char *tool,
                  const Farm__StepCompletion *completion, struct error *err)
{
    struct digest_text key = digest_text(action);
    AUTO(strbuf) bytes = {0};
    message_pack(completion->result, &bytes);
    return sql_run(sql, "INSERT OR REPLACE INTO results VALUES (?, ?, ?, ?, ?, ?, ?)",
                   SQL_VALUES(SQL_TEXT(key.text), SQL_BLOB(bytes.data, bytes.length),
                              SQL_TEXT(tool), SQL_INT(completion->wall_ms),
                              SQL_INT(completion->cpu_ms), SQL_INT(completion->peak_bytes),
                              SQL_INT(clock_wall_ms())),
                   err);
}

struct touch {
    struct change change;
    struct digest_text key;
};

static bool write_touch(struct change *change, struct sql *sql, struct error *err)
{
    struct touch *touch = CONTAINER_OF(change, struct touch, change);
    return sql_run(sql, "UPDATE results SET used_ms = ? WHERE action = ?",
                   SQL_VALUES(SQL_INT(clock_wall_ms()), SQL_TEXT(touch->key.text)), err);
}

static void on_touched(struct change *change, const struct error *failure)
{
    (void)failure;
    free(CONTAINER_OF(change, struct touch, change));
}

void result_touch(struct coordinator *co, const struct digest *action)
{
    struct touch *touch = NEW(struct touch);
    *touch = (struct touch){{.write = write_touch, .done = on_touched}, digest_text(action)};
    database_change(co->database, &touch->change);
}
