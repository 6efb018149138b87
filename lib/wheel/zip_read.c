#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <locale.h>

#include "lib/base/file.h"
#include "lib/base/mem.h"
#include "lib/base/path.h"
#include "lib/wheel/zip.h"

struct reader {
    struct archive *archive;
    locale_t utf8, previous; /* libarchive converts names to the thread's locale */
    uint64_t bytes;
    struct cancel *cancel;
};

static void reader_release(struct reader *reader)
{
    archive_read_free(reader->archive);
    uselocale(reader->previous);
    if (reader->utf8)
        freelocale(reader->utf8);
}

static bool damaged(const struct reader *reader, const char *what, struct error *err)
{
    const char *why = archive_error_string(reader->archive);
    return error_set(err, ERROR_PACKAGE, "%s cannot be unpacked: %s", what,
                     why ? why : "it is cut short");
}

static bool too_large(struct error *err)
{
    return error_set(err, ERROR_PACKAGE, "it is past the limit of %d members or %d GiB unpacked",
                     WHEEL_MAX_MEMBERS, WHEEL_MAX_GIB);
}

static uint64_t room_left(const struct reader *reader)
{
    return ((uint64_t)WHEEL_MAX_GIB << 30) - reader->bytes;
}

static bool unpack_member(struct reader *reader, struct member *member, struct error *err)
{
    AUTO_CLOSE int fd = open(member->file, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_errno(err, "unpacking %s", member->name);
    AUTO(hasher) hasher = {0};
    char chunk[64 << 10];
    la_ssize_t got;
    while ((got = archive_read_data(reader->archive, chunk, sizeof(chunk))) > 0) {
        if ((uint64_t)got > room_left(reader))
            return too_large(err);
        reader->bytes += (uint64_t)got;
        hasher_add(&hasher, chunk, (size_t)got);
        if (!cancel_check(reader->cancel, err) || !fd_write_all(fd, chunk, (size_t)got, err))
            return false;
    }
    member->digest = hasher_finish(&hasher);
    return got == 0 || damaged(reader, member->name, err);
}

static bool read_entry(struct reader *reader, struct archive_entry *entry,
                       struct contents *contents, struct error *err)
{
    const char *name = archive_entry_pathname(entry);
    if (archive_entry_filetype(entry) == AE_IFDIR)
        return true;
    if (!name || !path_is_plain(name) || strchr(name, '\\'))
        return error_set(err, ERROR_PACKAGE, "the member \"%s\" is not a plain path within it",
                         name ? name : "");
    if (archive_entry_filetype(entry) != AE_IFREG)
        return error_set(err, ERROR_PACKAGE, "%s is a link or a device, which installers lose",
                         name);
    if (contents->count >= WHEEL_MAX_MEMBERS ||
        (uint64_t)archive_entry_size(entry) > room_left(reader))
        return too_large(err);
    struct member *member = contents_add(contents, name);
    member->executable = archive_entry_perm(entry) & 0111;
    return unpack_member(reader, member, err);
}

bool zip_read(const char *path, struct contents *contents, struct cancel *cancel, struct error *err)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, "%s", path);
    AUTO(reader) reader = {.utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL), .cancel = cancel};
    reader.previous = uselocale(reader.utf8);
    reader.archive = archive_read_new();
    archive_read_support_format_zip_seekable(reader.archive);
    if (archive_read_open_fd(reader.archive, fd, 1 << 20) != ARCHIVE_OK)
        return damaged(&reader, "it", err);

    struct archive_entry *entry;
    int result;
    while ((result = archive_read_next_header(reader.archive, &entry)) == ARCHIVE_OK)
        if (!read_entry(&reader, entry, contents, err))
            return false;
    return result == ARCHIVE_EOF || damaged(&reader, "it", err);
}
