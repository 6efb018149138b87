#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/path.h"
#include "lib/base/str.h"
#include "lib/store/links.h"

struct fixture {
    char *dir, *stored;
    struct store *store;
    struct digest digest;
    struct links links[2];
    char *paths[2];
    struct error err;
};

static int set_up(void **state)
{
    struct fixture *f = *state = NEW(struct fixture);
    f->dir = dir_make_temp("/tmp", "farm-links-", &f->err);
    AUTO_FREE char *dir = path_join(f->dir, "store");
    f->store = store_open(dir, STORE_CACHE, &f->err);
    AUTO(blob_list) blobs = {0};
    f->digest = blob_list_add_data(&blobs, "right", 5);
    for (size_t i = 0; i < COUNT_OF(f->paths); i++)
        f->paths[i] = str_format("%s/%zu", f->dir, i);
    return !store_put(f->store, &blobs, &f->err) ||
           !(f->stored = store_locate(f->store, &f->digest, false, &f->err));
}

static void end_step(struct fixture *f, size_t step)
{
    unlink(f->paths[step]);
    links_release(&f->links[step]);
}

static int tear_down(void **state)
{
    AUTO_FREE struct fixture *f = *state;
    for (size_t i = 0; i < COUNT_OF(f->paths); i++) {
        end_step(f, i);
        free(f->paths[i]);
    }
    store_free(f->store);
    free(f->stored);
    auto_temp_dir(&f->dir);
    return 0;
}

static void begin_step(struct fixture *f, size_t step)
{
    assert_true(links_add(&f->links[step], f->store, &f->digest, f->stored, f->paths[step]));
}

/* Leaves the size, the mode and the mtime as they were. */
static void write_quietly(const char *path, const char *text)
{
    usleep(20000); /* past the tick of the clock that dates files */
    struct stat st;
    assert_int_equal(stat(path, &st), 0);
    assert_int_equal(chmod(path, 0644), 0);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC);
    assert_int_equal(write(fd, text, strlen(text)), st.st_size);
    assert_int_equal(fchmod(fd, st.st_mode), 0);
    assert_int_equal(futimens(fd, (struct timespec[]){st.st_atim, st.st_mtim}), 0);
}

static void assert_damaged(struct fixture *f, size_t step)
{
    assert_false(links_check(&f->links[step], &f->err));
    assert_int_equal(f->err.kind, ERROR_CORRUPT);
}

static uint64_t bytes_read(void)
{
    AUTO(strbuf) text = {0};
    if (!file_read("/proc/self/io", 4096, &text, &(struct error){0}))
        skip();
    return strtoull(str_after(strbuf_str(&text), "rchar: "), NULL, 10);
}

static void other_links_are_no_damage_and_cost_no_hashing(void **state)
{
    static const char LARGE[1 << 20];
    struct fixture *f = *state;
    AUTO(blob_list) blobs = {0};
    f->digest = blob_list_add_data(&blobs, LARGE, sizeof(LARGE));
    assert_true(store_put(f->store, &blobs, &f->err));
    uint64_t before = bytes_read();
    for (int round = 0; round < 20; round++) {
        str_assign(&f->stored, store_locate(f->store, &f->digest, false, &f->err));
        begin_step(f, 0);
        begin_step(f, 1);
        end_step(f, 1);
        assert_true(links_check(&f->links[0], &f->err));
        end_step(f, 0);
    }
    assert_in_range(bytes_read() - before, 0, 2 * sizeof(LARGE));
}

static void a_write_that_is_undone_spoils_every_step(void **state)
{
    struct fixture *f = *state;
    begin_step(f, 0);
    begin_step(f, 1);
    write_quietly(f->paths[1], "wrong");
    write_quietly(f->paths[1], "right");
    assert_damaged(f, 1);
    assert_false(store_has(f->store, &f->digest));
    end_step(f, 1);
    assert_damaged(f, 0);
}

static void a_write_just_before_the_link_is_noticed(void **state)
{
    struct fixture *f = *state;
    write_quietly(f->stored, "wrong");
    begin_step(f, 0);
    assert_damaged(f, 0);
}

static void a_write_after_the_check_reaches_no_later_step(void **state)
{
    struct fixture *f = *state;
    begin_step(f, 0);
    assert_true(links_check(&f->links[0], &f->err));
    write_quietly(f->stored, "wrong");
    end_step(f, 0);
    assert_null(store_locate(f->store, &f->digest, false, &f->err));
}

static void a_write_between_steps_is_noticed_at_once(void **state)
{
    struct fixture *f = *state;
    write_quietly(f->stored, "wrong");
    assert_null(store_locate(f->store, &f->digest, false, &f->err));
    assert_int_equal(f->err.kind, ERROR_CORRUPT);
}

static void a_replaced_link_is_noticed(void **state)
{
    struct fixture *f = *state;
    begin_step(f, 0);
    assert_true(file_write(f->paths[0], "wrong", 5, 0444, &f->err));
    assert_damaged(f, 0);
}

static void a_copy_is_checked_as_it_is_made_and_afterwards(void **state)
{
    struct fixture *f = *state;
    AUTO_CLOSE int fd = open(f->paths[0], O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    struct stat st;
    assert_true(store_copy(f->store, &f->digest, fd, &f->err) && fstat(fd, &st) == 0);
    links_add_copy(&f->links[0], f->paths[0], &st);
    assert_true(links_check(&f->links[0], &f->err));
    write_quietly(f->paths[0], "right");
    assert_damaged(f, 0);

    write_quietly(f->stored, "wrong");
    assert_false(store_copy(f->store, &f->digest, fd, &f->err));
    assert_int_equal(f->err.kind, ERROR_CORRUPT);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(other_links_are_no_damage_and_cost_no_hashing),
        TEST(a_write_that_is_undone_spoils_every_step),
        TEST(a_write_just_before_the_link_is_noticed),
        TEST(a_write_after_the_check_reaches_no_later_step),
        TEST(a_write_between_steps_is_noticed_at_once),
        TEST(a_replaced_link_is_noticed),
        TEST(a_copy_is_checked_as_it_is_made_and_afterwards),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
