#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <time.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/path.h"
#include "lib/store/memo.h"

/* Asking with this path tells a hit from a miss: only a hit can succeed. */
static const char NOWHERE[] = "/no/such/file";

struct fixture {
    char *dir, *memo_path;
    struct memo *memo;
    char *old; /* a file that has not changed for a long time */
    struct stat old_st;
    struct digest old_digest, digest;
    struct error err;
};

static int set_up(void **state)
{
    struct fixture *f = *state = NEW(struct fixture);
    AUTO_FREE char *tmp = realpath("/tmp", NULL);
    f->dir = dir_make_temp(tmp, "farm-memo-", &f->err);
    f->memo_path = path_join(f->dir, "memo");
    f->memo = memo_open(f->memo_path, &f->err);
    f->old = realpath("/bin/sh", NULL);
    return lstat(f->old, &f->old_st) || !digest_of_file(f->old, &f->old_digest, &f->err);
}

static int tear_down(void **state)
{
    struct fixture *f = *state;
    memo_free(f->memo);
    auto_temp_dir(&f->dir);
    free(f->memo_path);
    free(f->old);
    free(f);
    return 0;
}

static bool ask(struct fixture *f, const char *path, const struct stat *st)
{
    return memo_digest(f->memo, path, st, &f->digest, &f->err);
}

static void remembers_between_runs(void **state)
{
    struct fixture *f = *state;
    assert_true(ask(f, f->old, &f->old_st));
    memo_free(f->memo);
    f->memo = memo_open(f->memo_path, &f->err);
    assert_true(ask(f, NOWHERE, &f->old_st));
    assert_true(digest_equal(&f->digest, &f->old_digest));

    f->old_st.st_ctim.tv_nsec ^= 1;
    assert_false(ask(f, f->old, &f->old_st));
    assert_int_equal(f->err.kind, ERROR_UNAVAILABLE);
}

static void remembers_a_new_file_only_if_told(void **state)
{
    struct fixture *f = *state;
    AUTO_FREE char *path = path_join(f->dir, "new");
    struct stat st;
    assert_true(file_write(path, "new", 3, 0644, &f->err));
    assert_int_equal(utimensat(AT_FDCWD, path, (struct timespec[]){{1}, {1}}, 0), 0);
    assert_int_equal(lstat(path, &st), 0);
    assert_true(ask(f, path, &st));
    assert_string_equal(f->digest.hex, digest_of("new", 3).hex);
    if (time(NULL) - st.st_ctime < 2)
        assert_false(ask(f, NOWHERE, &st));

    memo_keep(f->memo, &st, &f->digest);
    assert_true(ask(f, NOWHERE, &st));
    assert_string_equal(f->digest.hex, digest_of("new", 3).hex);
}

static void follows_no_symlink(void **state)
{
    struct fixture *f = *state;
    AUTO_FREE char *link = path_join(f->dir, "link");
    AUTO_FREE char *folder = path_dir(f->old);
    AUTO_FREE char *path = path_join(link, path_base(f->old));
    assert_int_equal(symlink(folder, link), 0);
    assert_false(ask(f, path, &f->old_st));
    assert_int_equal(f->err.kind, ERROR_UNAVAILABLE);
}

static void a_torn_record_is_a_miss(void **state)
{
    enum {
        RECORD_BYTES = 80
    };
    struct fixture *f = *state;
    assert_true(ask(f, f->old, &f->old_st));
    AUTO_CLOSE int fd = open(f->memo_path, O_RDWR);
    off_t end = lseek(fd, 0, SEEK_END);
    for (off_t at = end - RECORD_BYTES; at < end; at++) {
        char byte;
        assert_int_equal(pread(fd, &byte, 1, at), 1);
        assert_int_equal(pwrite(fd, &(char){(char)(byte ^ 1)}, 1, at), 1);
        assert_false(ask(f, NOWHERE, &f->old_st));
        assert_int_equal(pwrite(fd, &byte, 1, at), 1);
        assert_true(ask(f, NOWHERE, &f->old_st));
    }
    assert_int_equal(ftruncate(fd, end - RECORD_BYTES / 2), 0);
    assert_false(ask(f, NOWHERE, &f->old_st));
    assert_true(ask(f, f->old, &f->old_st));
    assert_true(ask(f, NOWHERE, &f->old_st));
    assert_true(digest_equal(&f->digest, &f->old_digest));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(remembers_between_runs),
        TEST(remembers_a_new_file_only_if_told),
        TEST(follows_no_symlink),
        TEST(a_torn_record_is_a_miss),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
