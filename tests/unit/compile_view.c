/* A build can change its folders between any two of the driver's looks at them. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/nofollow.h"
#include "lib/base/path.h"
#include "lib/compile/observed.h"

struct fixture {
    char *dir, *header; /* the second is the real path of /src/include/a.h */
    struct sandbox sandbox;
    struct cancel cancel;
    struct view view;
    struct observed observed;
    struct strbuf text;
    struct digest digest;
    struct error err;
};

static int set_up(void **state)
{
    struct fixture *f = *state = NEW(struct fixture);
    AUTO_FREE char *tmp = realpath("/tmp", NULL);
    f->dir = dir_make_temp(tmp, "farm-view-", &f->err);
    f->header = path_join(f->dir, "src/include/a.h");
    AUTO_FREE char *src = path_join(f->dir, "src");
    sandbox_add(&f->sandbox, MOUNT_WRITE, src, "/src");
    alarm(60); /* a read that waits would never end */
    AUTO_FREE char *memo = path_join(f->dir, "memo");
    f->view = (struct view){&f->sandbox, memo_open(memo, &f->err), .cancel = &f->cancel};
    return chdir(f->dir) != 0 || !dir_make("src/include", &f->err) ||
           !file_write(f->header, "a", 1, 0644, &f->err);
}

static int tear_down(void **state)
{
    AUTO_FREE struct fixture *f = *state;
    strbuf_release(&f->text);
    observed_release(&f->observed);
    memo_free(f->view.memo);
    sandbox_release(&f->sandbox);
    free(f->header);
    auto_temp_dir(&f->dir);
    return 0;
}

static bool follows(struct fixture *f, const char *path)
{
    AUTO_FREE char *found = observed_follow(&f->observed, &f->view, path, &f->err);
    return found && finding_is_file(observed_get(&f->observed, found));
}

static void assert_unreadable(struct fixture *f)
{
    assert_false(observed_read(&f->observed, &f->view, "/src/include/a.h", 9, &f->text, &f->err));
    assert_false(nofollow_digest(f->header, &f->digest, &f->err));
    assert_int_equal(f->text.length, 0);
}

static void a_folder_that_became_a_symlink_leads_nowhere(void **state)
{
    struct fixture *f = *state;
    struct stat st;
    assert_true(follows(f, "/src/include/a.h"));
    assert_true(file_write("src/include/b.h", "b", 1, 0644, &f->err));
    assert_int_equal(rename("src/include", "outside") || symlink("../outside", "src/include"), 0);
    assert_int_equal(lstat("outside/b.h", &st), 0);
    memo_keep(f->view.memo, &st, (struct digest[]){digest_of("b", 1)});
    assert_false(follows(f, "/src/include/b.h"));
    assert_unreadable(f);
}

static void a_file_that_became_a_fifo_is_not_waited_for(void **state)
{
    struct fixture *f = *state;
    assert_true(follows(f, "/src/include/a.h"));
    assert_int_equal(unlink(f->header) || mkfifo(f->header, 0644), 0);
    assert_unreadable(f);
}

static void a_huge_sparse_file_is_not_hashed(void **state)
{
    struct fixture *f = *state;
    assert_int_equal(truncate(f->header, NOFOLLOW_MOST_BYTES + 1), 0);
    assert_unreadable(f);
}

static void a_cancelled_build_hashes_no_more(void **state)
{
    struct fixture *f = *state;
    cancel_fire(&f->cancel);
    assert_false(follows(f, "/src/include/a.h"));
    assert_int_equal(f->err.kind, ERROR_CANCELLED);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_folder_that_became_a_symlink_leads_nowhere),
        TEST(a_file_that_became_a_fifo_is_not_waited_for),
        TEST(a_huge_sparse_file_is_not_hashed),
        TEST(a_cancelled_build_hashes_no_more),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
