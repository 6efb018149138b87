/*
 * libarchive writes dates in the local time zone, and marks names as UTF-8 only in some locales. So
 * it is given no date, and both fields are set afterwards in each member's two headers.
 */
#include <archive.h>
#include <archive_entry.h>
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <time.h>
#include <unistd.h>

#include "lib/base/mem.h"
#include "lib/wheel/zip.h"

static const int64_t FIRST_ZIP_DATE = 315532800; /* 1980 */
static const int64_t LAST_ZIP_DATE = 4354819198; /* 2107 */

enum {
    FLAG_UTF8 = 1 << 11,
    LOCAL_FIELDS_AT = 6,
    CENTRAL_FIELDS_AT = 8,
    CENTRAL_LENGTHS_AT = 28, /* of the name, the extra fields and the comment */
    CENTRAL_BYTES = 46,
};

/* As both headers hold them, little-endian. */
struct fields {
    uint16_t flags, method, time, date;
};

struct writer {
    struct archive *archive;
    int fd;
    int64_t *offsets; /* of each member's local header, then of the central directory */
    struct cancel *cancel;
};

static void writer_release(struct writer *writer)
{
    archive_write_free(writer->archive);
    auto_close(&writer->fd);
    free(writer->offsets);
}

static bool failed(const struct writer *writer, struct error *err)
{
    const char *why = archive_error_string(writer->archive);
    int number = archive_errno(writer->archive);
    error_set(err, ERROR_SYSTEM, "writing the wheel: %s", why ? why : "failed");
    return number > 0 && error_cause(err, "%s", strerror(number));
}

static bool write_header(struct writer *writer, const struct member *member)
{
    struct archive_entry *entry = archive_entry_new();
    archive_entry_set_pathname(entry, member->name);
    archive_entry_set_mode(entry, AE_IFREG | (member->executable ? 0755 : 0644));
    archive_entry_set_size(entry, (la_int64_t)member->digest.size);
    int result = archive_write_header(writer->archive, entry);
    archive_entry_free(entry);
    return result == ARCHIVE_OK;
}

static bool write_member(struct writer *writer, const struct member *member, struct error *err)
{
    AUTO_CLOSE int fd = open(member->file, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, "packing %s", member->name);
    if (!write_header(writer, member))
        return failed(writer, err);
    char chunk[64 << 10];
    ssize_t got;
    while ((got = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof(chunk)))) > 0) {
        if (!cancel_check(writer->cancel, err))
            return false;
        if (archive_write_data(writer->archive, chunk, (size_t)got) != got)
            return failed(writer, err);
    }
    if (got < 0)
        return error_errno(err, "packing %s", member->name);
    return archive_write_finish_entry(writer->archive) == ARCHIVE_OK || failed(writer, err);
}

static bool set_fields(int fd, off_t offset, const struct tm *utc)
{
    struct fields fields;
    if (pread(fd, &fields, sizeof(fields), offset) != sizeof(fields))
        return false;
    fields.flags |= htole16(FLAG_UTF8);
    fields.time = htole16(utc->tm_hour << 11 | utc->tm_min << 5 | utc->tm_sec / 2);
    fields.date = htole16((utc->tm_year - 80) << 9 | (utc->tm_mon + 1) << 5 | utc->tm_mday);
    return pwrite(fd, &fields, sizeof(fields), offset) == sizeof(fields);
}

static bool set_all_fields(const struct writer *writer, size_t count, int64_t mtime)
{
    time_t when = mtime < FIRST_ZIP_DATE ? FIRST_ZIP_DATE : mtime;
    when = when > LAST_ZIP_DATE ? LAST_ZIP_DATE : when;
    struct tm utc;
    gmtime_r(&when, &utc);
    off_t central = writer->offsets[count];
    for (size_t i = 0; i < count; i++) {
        uint16_t lengths[3];
        if (!set_fields(writer->fd, writer->offsets[i] + LOCAL_FIELDS_AT, &utc) ||
            !set_fields(writer->fd, central + CENTRAL_FIELDS_AT, &utc) ||
            pread(writer->fd, lengths, sizeof(lengths), central + CENTRAL_LENGTHS_AT) !=
                sizeof(lengths))
            return false;
        central += CENTRAL_BYTES + le16toh(lengths[0]) + le16toh(lengths[1]) + le16toh(lengths[2]);
    }
    return true;
}

bool zip_write(const char *path, const struct contents *contents, int64_t mtime,
               struct cancel *cancel, struct error *err)
{
    AUTO(writer) writer = {.archive = archive_write_new(),
                           .offsets = xcalloc(contents->count + 1, sizeof(int64_t)),
                           .cancel = cancel};
    if ((writer.fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0644)) < 0)
        return error_errno(err, "writing %s", path);
    if (archive_write_set_format_zip(writer.archive) != ARCHIVE_OK ||
        archive_write_zip_set_compression_deflate(writer.archive) != ARCHIVE_OK ||
        archive_write_set_bytes_in_last_block(writer.archive, 1) != ARCHIVE_OK ||
        archive_write_open_fd(writer.archive, writer.fd) != ARCHIVE_OK)
        return failed(&writer, err);
    for (size_t i = 0; i < contents->count; i++) {
        if (!write_member(&writer, &contents->members[i], err))
            return false;
        writer.offsets[i + 1] = archive_filter_bytes(writer.archive, 0);
    }
    if (archive_write_close(writer.archive) != ARCHIVE_OK)
        return failed(&writer, err);
    return set_all_fields(&writer, contents->count, mtime) || error_errno(err, "writing %s", path);
}
