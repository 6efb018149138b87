#include "coordinator/history.h"

#include "lib/base/clock.h"

struct saving {
    struct change change;
    struct history *history;
    struct lesson *lessons; /* one without a guess was dropped */
    size_t count;
};

static void seal(struct change *change)
{
    struct saving *saving = CONTAINER_OF(change, struct saving, change);
    MAP_EACH (entry, &saving->history->unsaved) {
        const struct lesson *lesson = map_get(&saving->history->estimates.lessons, entry->key);
        struct lesson *copy = ARRAY_PUSH(saving->lessons, saving->count);
        if (lesson)
            *copy = *lesson;
        else
            snprintf(copy->key, sizeof(copy->key), "%s", entry->key);
    }
    map_release(&saving->history->unsaved);
}

static bool write_lesson(const struct lesson *lesson, struct sql *sql, struct error *err)
{
    if (!lesson->guess.ms && !lesson->guess.bytes)
        return sql_run(sql, "DELETE FROM step_costs WHERE key = ?",
                       SQL_VALUES(SQL_TEXT(lesson->key)), err);
    return sql_run(sql, "INSERT OR REPLACE INTO step_costs VALUES (?, ?, ?, ?, ?, ?)",
                   SQL_VALUES(SQL_TEXT(lesson->key), SQL_INT(lesson->guess.ms),
                              SQL_INT(lesson->guess.bytes), SQL_INT(lesson->actual.ms),
                              SQL_INT(lesson->actual.bytes), SQL_INT(clock_wall_ms())),
                   err);
}

static bool write_lessons(struct change *change, struct sql *sql, struct error *err)
{
    const struct saving *saving = CONTAINER_OF(change, struct saving, change);
    for (size_t i = 0; i < saving->count; i++)
        if (!write_lesson(&saving->lessons[i], sql, err))
            return false;
    return true;
}

static void on_saved(struct change *change, const struct error *failure)
{
    (void)failure;
    AUTO_FREE struct saving *saving = CONTAINER_OF(change, struct saving, change);
    free(saving->lessons);
}

static void on_changed(struct estimates *estimates, const char *key)
{
    struct history *history = CONTAINER_OF(estimates, struct history, estimates);
    if (!history->unsaved.count) {
        struct saving *saving = NEW(struct saving);
        *saving = (struct saving){{seal, write_lessons, on_saved}, history};
        database_change(history->database, &saving->change);
    }
    map_put(&history->unsaved, key, NULL);
}

static bool take_lesson(void *estimates, sqlite3_stmt *row)
{
    uint64_t numbers[4];
    for (int i = 0; i < (int)COUNT_OF(numbers); i++)
        numbers[i] = (uint64_t)sqlite3_column_int64(row, i + 1);
    struct lesson lesson = {.guess = {numbers[0], numbers[1]}, .actual = {numbers[2], numbers[3]}};
    snprintf(lesson.key, sizeof(lesson.key), "%s", sql_text(row, 0));
    estimates_restore(estimates, &lesson);
    return true;
}

bool history_load(struct history *history, struct database *database, struct error *err)
{
    history->database = database;
    bool ok = database_read(database,
                            "SELECT key, guess_ms, guess_bytes, wall_ms, peak_bytes"
                            " FROM step_costs ORDER BY learned_ms",
                            NULL, take_lesson, &history->estimates, err);
    history->estimates.changed = on_changed;
    return ok;
}

void history_release(struct history *history)
{
    estimates_release(&history->estimates);
    map_release(&history->unsaved);
}
