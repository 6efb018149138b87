/* One SQLite connection, which prepares each statement once. One thread at a time may use it. */
#pragma once

#include <sqlite3.h>
#include <stdatomic.h>
#include <stdint.h>

#include "lib/base/error.h"
#include "lib/base/map.h"

struct sql {
    sqlite3 *handle;
    struct map statements;
    int failure;         /* the code of the last statement that failed */
    atomic_bool damaged; /* a statement has failed with ERROR_CORRUPT; any thread may look */
};

/* `vfs` is NULL for SQLite's default. */
bool sql_open(struct sql *sql, const char *path, const char *vfs, struct error *err);
void sql_release(struct sql *sql);

/* For the connection that writes: commits are synced, and the file shrinks as rows leave it. */
bool sql_set_up(struct sql *sql, struct error *err);

/* Reads the structure of a table and its indexes, or with NULL, of the whole file. */
bool sql_check(struct sql *sql, const char *table, struct error *err);

/* For damage that SQLite does not see as such. Returns false, with ERROR_CORRUPT. */
bool sql_note_damage(struct sql *sql, struct error *err);

/*
 * After a statement has failed that suits every sound file: if SQLite blames the statement, or will
 * not write to a file that may be written, the schema or the header is damaged. Returns false.
 */
bool sql_suspect_damage(struct sql *sql, struct error *err);

/* Commits the transaction if `ok`. If not, or if that fails, rolls it back and returns false. */
bool sql_end(struct sql *sql, bool ok, struct error *err);

/*
 * Moves the write-ahead log into the file and empties it, so that the room of deleted rows is free.
 * It does what readers and the disk allow, and waits for neither.
 */
void sql_checkpoint(struct sql *sql);

/* Several statements, without parameters. */
bool sql_script(struct sql *sql, const char *text, struct error *err);

struct sql_value {
    int type;
    int64_t number;
    const void *bytes;
    size_t length; /* SIZE_MAX for a text that ends at its NUL */
};

#define SQL_INT(value)                             \
    {                                              \
        SQLITE_INTEGER, .number = (int64_t)(value) \
    }
#define SQL_TEXT(text)                                   \
    {                                                    \
        SQLITE_TEXT, .bytes = (text), .length = SIZE_MAX \
    }
#define SQL_BLOB(data, size)                           \
    {                                                  \
        SQLITE_BLOB, .bytes = (data), .length = (size) \
    }
#define SQL_VALUES(...) ((const struct sql_value[]){__VA_ARGS__})

/*
 * Runs one statement, with as many `values` as it has parameters. `row` is called for each row of
 * the result, until it returns false.
 */
bool sql_each(struct sql *sql, const char *text, const struct sql_value *values,
              bool (*row)(void *context, sqlite3_stmt *row), void *context, struct error *err);

/* The same, where there is no result. */
bool sql_run(struct sql *sql, const char *text, const struct sql_value *values, struct error *err);

/* The same, where the result is one number. No row leaves `number` alone. */
bool sql_number(struct sql *sql, const char *text, const struct sql_value *values, int64_t *number,
                struct error *err);

/* Never NULL; valid until the next row. */
const char *sql_text(sqlite3_stmt *row, int column);
