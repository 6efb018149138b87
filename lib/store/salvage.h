/*
 * Saves the rows of a damaged SQLite file. SQLite gives up on a table at its first bad page, and on
 * the whole file at a bad header, so this reads the pages itself: first down each table's tree,
 * then every leaf that no tree has led to, whose table is known by the types of its columns.
 *
 * A file is first renamed to PATH.damaged-unread. It becomes PATH.damaged, or PATH.damaged.N, once
 * its rows are durable in the new file, so a salvage that was interrupted is done again.
 */
#pragma once

#include "lib/base/json.h"
#include "lib/store/sql.h"

/* For a file that is closed. The next open of `path` makes an empty one. */
void salvage_set_aside(const char *path);

bool salvage_is_due(const char *path);

/*
 * Adds the rows of the file that was set aside to its successor, which must have the same tables
 * and page size, and no other connection. `tidy` is a script that runs before they are committed.
 * Gives: kept         the damaged file's path saved        for each table, the number of its rows
 * afterwards incomplete   the tables of which a part could not be read
 */
json_t *salvage_run(const char *path, struct sql *into, const char *tidy, struct error *err);
