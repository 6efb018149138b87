/*
 * Reads the B-tree pages of an SQLite file without SQLite, as sqlite.org/fileformat.html describes
 * them, and trusts none of their bytes. Functions give false for whatever makes no sense.
 */
#pragma once

#include "lib/base/strbuf.h"
#include "lib/store/sql.h"

enum {
    SQL_ROW_COLUMNS = 32
};

struct sql_file {
    int fd;
    size_t page_bytes;
    uint32_t page_count; /* they are numbered from 1 */
};

struct sql_page {
    const struct sql_file *file;
    uint8_t *bytes;
    const uint8_t *header;
    bool keyed;       /* of a table WITHOUT ROWID, whose interior pages hold rows too */
    bool is_marked;   /* its first byte is right for such a table; if not, it is read as a leaf */
    bool is_interior; /* it has one child more than it has cells */
    size_t cell_count;
};

/* Release it after a failure too. */
bool sql_page_read(struct sql_page *page, const struct sql_file *file, uint32_t number, bool keyed);
void sql_page_release(struct sql_page *page);

/* 0 if the cell cannot be read. */
uint32_t sql_page_child(const struct sql_page *page, size_t index);

struct sql_row {
    int64_t rowid;
    struct sql_value values[SQL_ROW_COLUMNS]; /* nulls after the first `count` */
    size_t count;
    struct strbuf payload; /* which the values point into */
};

/* Fills a row that is {0}. One with a floating-point number is refused: we store none. */
bool sql_page_row(const struct sql_page *page, size_t index, struct sql_row *row);
void sql_row_release(struct sql_row *row);
