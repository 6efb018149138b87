#include "lib/store/sql_page.h"

#include <unistd.h>

#include "lib/base/mem.h"

enum {
    FILE_HEADER_BYTES = 100,
    KEYED_INTERIOR = 2,
    TABLE_INTERIOR = 5,
    LEAF_FLAG = 8,
};

/* Reading past its end gives zeros, and sets `overrun`. */
struct cursor {
    const uint8_t *at, *end;
    bool overrun;
};

static const uint8_t *take_bytes(struct cursor *cursor, uint64_t length)
{
    cursor->overrun |= length > (uint64_t)(cursor->end - cursor->at);
    if (cursor->overrun)
        return NULL;
    cursor->at += length;
    return cursor->at - length;
}

static uint64_t big_endian(const uint8_t *bytes, size_t length)
{
    uint64_t number = 0;
    for (size_t i = 0; bytes && i < length; i++)
        number = number << 8 | bytes[i];
    return number;
}

static uint64_t take_number(struct cursor *cursor, size_t length)
{
    return big_endian(take_bytes(cursor, length), length);
}

static uint64_t take_varint(struct cursor *cursor)
{
    uint64_t number = 0;
    for (int i = 0; i < 8; i++) {
        uint64_t byte = take_number(cursor, 1);
        number = number << 7 | (byte & 0x7f);
        if (byte < 0x80)
            return number;
    }
    return number << 8 | take_number(cursor, 1);
}

static bool read_page(const struct sql_file *file, uint32_t number, uint8_t *bytes)
{
    return number >= 1 && number <= file->page_count &&
           pread(file->fd, bytes, file->page_bytes, (off_t)((number - 1) * file->page_bytes)) ==
               (ssize_t)file->page_bytes;
}

static const uint8_t *cell_offsets(const struct sql_page *page)
{
    return page->header + (page->is_interior ? 12 : 8);
}

bool sql_page_read(struct sql_page *page, const struct sql_file *file, uint32_t number, bool keyed)
{
    *page = (struct sql_page){file, xmalloc(file->page_bytes), .keyed = keyed};
    if (!read_page(file, number, page->bytes))
        return false;
    int interior = keyed ? KEYED_INTERIOR : TABLE_INTERIOR;
    page->header = page->bytes + (number == 1 ? FILE_HEADER_BYTES : 0);
    page->is_interior = page->header[0] == interior;
    page->is_marked = (page->header[0] & ~LEAF_FLAG) == interior;
    page->cell_count = big_endian(page->header + 3, 2);
    size_t most = (size_t)(page->bytes + file->page_bytes - cell_offsets(page)) / 2;
    if (page->cell_count > most)
        page->cell_count = most;
    return true;
}

void sql_page_release(struct sql_page *page)
{
    free(page->bytes);
}

static struct cursor open_cell(const struct sql_page *page, size_t index)
{
    struct cursor cell = {page->bytes, page->bytes + page->file->page_bytes};
    take_bytes(&cell, big_endian(cell_offsets(page) + 2 * index, 2));
    return cell;
}

uint32_t sql_page_child(const struct sql_page *page, size_t index)
{
    if (index == page->cell_count)
        return (uint32_t)big_endian(page->header + 8, 4);
    struct cursor cell = open_cell(page, index);
    return (uint32_t)take_number(&cell, 4);
}

/* How much of a payload lies in its cell. The rest is in a chain of overflow pages. */
static uint64_t bytes_in_cell(const struct sql_page *page, uint64_t payload_bytes)
{
    uint64_t size = page->file->page_bytes;
    uint64_t most = page->keyed ? (size - 12) * 64 / 255 - 23 : size - 35;
    uint64_t least = (size - 12) * 32 / 255 - 23;
    if (payload_bytes <= most)
        return payload_bytes;
    uint64_t filling = least + (payload_bytes - least) % (size - 4);
    return filling <= most ? filling : least;
}

static bool read_overflow(const struct sql_file *file, uint32_t next, uint64_t payload_bytes,
                          struct strbuf *payload)
{
    AUTO_FREE uint8_t *bytes = xmalloc(file->page_bytes);
    while (payload->length < payload_bytes) {
        if (!read_page(file, next, bytes))
            return false;
        uint64_t left = payload_bytes - payload->length, held = file->page_bytes - 4;
        strbuf_add(payload, bytes + 4, left < held ? left : held);
        next = (uint32_t)big_endian(bytes, 4);
    }
    return next == 0;
}

static struct sql_value take_value(struct cursor *body, uint64_t type)
{
    static const uint8_t INTEGER_BYTES[] = {0, 1, 2, 3, 4, 6, 8};
    if (type >= 12)
        return (struct sql_value){type % 2 ? SQLITE_TEXT : SQLITE_BLOB,
                                  .bytes = take_bytes(body, (type - 12) / 2),
                                  .length = (type - 12) / 2};
    if (type == 8 || type == 9)
        return (struct sql_value)SQL_INT(type - 8);
    body->overrun |= type >= COUNT_OF(INTEGER_BYTES);
    if (body->overrun || type == 0)
        return (struct sql_value){SQLITE_NULL};
    int spare_bits = 64 - 8 * INTEGER_BYTES[type];
    return (struct sql_value)SQL_INT(
        (int64_t)(take_number(body, INTEGER_BYTES[type]) << spare_bits) >> spare_bits);
}

static bool split_payload(struct sql_row *row)
{
    const uint8_t *start = (const uint8_t *)row->payload.data;
    struct cursor body = {start, start + row->payload.length}, types = body;
    if (!take_bytes(&body, take_varint(&types)) || body.at < types.at)
        return false;
    types.end = body.at;
    for (size_t i = 0; i < SQL_ROW_COLUMNS; i++) {
        row->count += types.at < types.end;
        row->values[i] = take_value(&body, types.at < types.end ? take_varint(&types) : 0);
    }
    return !types.overrun && !body.overrun && types.at == types.end && body.at == body.end;
}

bool sql_page_row(const struct sql_page *page, size_t index, struct sql_row *row)
{
    const struct sql_file *file = page->file;
    struct cursor cell = open_cell(page, index);
    take_bytes(&cell, page->is_interior ? 4 : 0);
    uint64_t payload_bytes = take_varint(&cell), local = bytes_in_cell(page, payload_bytes);
    row->rowid = page->keyed ? 0 : (int64_t)take_varint(&cell);
    const uint8_t *start = take_bytes(&cell, local);
    uint32_t next = local < payload_bytes ? (uint32_t)take_number(&cell, 4) : 0;
    if (cell.overrun || !local || payload_bytes > (uint64_t)file->page_count * file->page_bytes)
        return false;
    strbuf_add(&row->payload, start, local);
    return (local == payload_bytes || read_overflow(file, next, payload_bytes, &row->payload)) &&
           split_payload(row);
}

void sql_row_release(struct sql_row *row)
{
    strbuf_release(&row->payload);
}
