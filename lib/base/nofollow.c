#include "lib/base/nofollow.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/mem.h"
#include "lib/base/str.h"

static int refuse(int fd, int number)
{
    close(fd);
    errno = number;
    return -1;
}

static int open_without_symlinks(const char *path, int flags)
{
    flags |= O_NOFOLLOW | O_CLOEXEC;
    struct open_how how = {.flags = (uint64_t)flags, .resolve = RESOLVE_NO_SYMLINKS};
    int fd = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof(how));
    if (fd >= 0 || (errno != ENOSYS && errno != EPERM))
        return fd;

    /* Before Linux 5.6, and in some containers: ask where the open file really is. */
    if ((fd = open(path, flags)) < 0)
        return -1;
    AUTO_FREE char *link = str_format("/proc/self/fd/%d", fd);
    AUTO_FREE char *real = file_read_link(link);
    return str_equal(real, path) ? fd : refuse(fd, ELOOP);
}

int nofollow_open(const char *path, struct stat *st)
{
    int fd = open_without_symlinks(path, O_RDONLY | O_NONBLOCK);
    if (fd < 0)
        return -1;
    if (fstat(fd, st) != 0)
        return refuse(fd, errno);
    return S_ISREG(st->st_mode) ? fd : refuse(fd, EINVAL);
}

bool nofollow_stat(const char *path, struct stat *st, char **target)
{
    AUTO_CLOSE int fd = open_without_symlinks(path, O_PATH);
    if (fd < 0 || fstat(fd, st) != 0)
        return false;
    if (!S_ISLNK(st->st_mode))
        return true;
    char text[PATH_MAX];
    ssize_t length = readlinkat(fd, "", text, sizeof(text));
    return length >= 0 && (*target = xstrndup(text, (size_t)length));
}

/* A file that is known to be too large is refused unread. */
static int open_within(const char *path, uint64_t limit, struct stat *st, struct error *err)
{
    AUTO_CLOSE int fd = nofollow_open(path, st);
    if (fd >= 0 && (uint64_t)st->st_size <= limit)
        return MOVE_FD(fd);
    if (fd < 0)
        error_errno(err, "%s", path);
    else
        error_set(err, ERROR_INVALID, "%s: larger than the limit of %ju bytes", path,
                  (uintmax_t)limit);
    return -1;
}

bool nofollow_read(const char *path, size_t limit, struct strbuf *out, struct error *err)
{
    struct stat st;
    AUTO_CLOSE int fd = open_within(path, limit, &st, err);
    return fd >= 0 && (fd_read_all(fd, limit, out, err) || error_wrap(err, "%s", path));
}

bool nofollow_digest(const char *path, struct digest *digest, struct error *err)
{
    struct stat st;
    AUTO_CLOSE int fd = open_within(path, NOFOLLOW_MOST_BYTES, &st, err);
    return fd >= 0 &&
           (digest_of_fd(fd, (uint64_t)st.st_size, digest, err) || error_wrap(err, "%s", path));
}
