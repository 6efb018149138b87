#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/path.h"
#include "lib/base/str.h"
#include "lib/store/small_blobs.h"
#include "lib/store/sql.h"
#include "lib/store/store.h"

struct fixture {
    char *dir;
    enum store_mode mode;
    struct store *store;
    struct error err;
};

static int set_up(void **state)
{
    const enum store_mode *mode = *state;
    struct fixture *f = *state = NEW(struct fixture);
    f->mode = *mode;
    f->dir = dir_make_temp("/tmp", "farm-store-", &f->err);
    f->store = store_open(f->dir, f->mode, &f->err);
    return !f->store;
}

static int tear_down(void **state)
{
    struct fixture *f = *state;
    store_free(f->store);
    auto_temp_dir(&f->dir);
    free(f);
    return 0;
}

static struct digest put(struct fixture *f, const char *text)
{
    AUTO(blob_list) blobs = {0};
    struct digest digest = blob_list_add_data(&blobs, text, strlen(text));
    assert_true(store_put(f->store, &blobs, &f->err));
    return digest;
}

static void assert_holds(struct fixture *f, const char *text)
{
    struct digest digest = digest_of(text, strlen(text));
    AUTO(strbuf) bytes = {0};
    assert_true(store_has(f->store, &digest));
    assert_true(store_read(f->store, &digest, &bytes, &f->err));
    assert_string_equal(strbuf_str(&bytes), text);
}

static void assert_unreadable(struct fixture *f, const struct digest *digest, enum error_kind kind)
{
    AUTO(strbuf) bytes = {0};
    assert_false(store_read(f->store, digest, &bytes, &f->err));
    assert_int_equal(f->err.kind, kind);
    assert_int_equal(bytes.length, 0);
    assert_false(store_has(f->store, digest));
}

static void keeps_files_and_data(void **state)
{
    struct fixture *f = *state;
    AUTO_FREE char *path = path_join(f->dir, "file");
    assert_true(file_write(path, "file", 4, 0644, &f->err));
    struct digest digest = digest_of("file", 4);
    assert_unreadable(f, &digest, ERROR_NOT_FOUND);
    AUTO(blob_list) blobs = {0};
    blob_list_add_file(&blobs, &digest, path);
    blob_list_add_file(&blobs, &digest, path);
    blob_list_add_data(&blobs, "data", 4);
    assert_true(store_put(f->store, &blobs, &f->err));

    store_free(f->store);
    f->store = store_open(f->dir, f->mode, &f->err);
    assert_holds(f, "file");
    assert_holds(f, "data");
    assert_holds(f, "");
}

static void keeps_blobs_on_both_sides_of_the_row_limit(void **state)
{
    struct fixture *f = *state;
    for (size_t i = 0; i < 4; i++) {
        size_t size = SMALL_BLOB_BYTES + i / 2;
        AUTO_FREE char *text = xcalloc(size + 1, 1);
        memset(text, 'a' + (int)i, size);
        struct digest digest = i % 2 ? put(f, text) : digest_of(text, size);
        AUTO_PTR(upload) upload = upload_new(f->store, &digest, &f->err);
        assert_true(upload_add(upload, text, size, &f->err) && upload_commit(upload, &f->err));
        assert_holds(f, text);
        assert_true(store_verify(f->store, &digest, &f->err));
    }
}

static void locates_read_only_files(void **state)
{
    struct fixture *f = *state;
    struct digest digests[] = {put(f, "tool"), digest_of("", 0)};
    for (int i = 0; i < 4; i++) {
        AUTO_FREE char *path = store_locate(f->store, &digests[i / 2], i % 2, &f->err);
        struct stat st;
        assert_int_equal(stat(path, &st), 0);
        assert_int_equal(st.st_mode & 07777, i % 2 ? 0555 : 0444);
        assert_int_equal(st.st_mtime, STORE_MTIME);
        assert_int_equal(st.st_size, digests[i / 2].size);
    }
    struct digest missing = digest_of("missing", 7);
    assert_null(store_locate(f->store, &missing, true, &f->err));
    assert_int_equal(f->err.kind, ERROR_NOT_FOUND);
}

static void refuses_wrong_bytes(void **state)
{
    struct fixture *f = *state;
    AUTO(blob_list) blobs = {0};
    struct digest good = blob_list_add_data(&blobs, "good", 4);
    blob_list_add_data(&blobs, "evil", 4);
    struct digest claimed = blobs.items[1].digest = digest_of("nice", 4);
    assert_false(store_put(f->store, &blobs, &f->err));
    assert_int_equal(f->err.kind, ERROR_INVALID);
    assert_false(store_has(f->store, &good) || store_has(f->store, &claimed));

    AUTO_PTR(upload) upload = upload_new(f->store, &claimed, &f->err);
    assert_true(upload_add(upload, "ni", 2, &f->err));
    assert_false(upload_add(upload, "cer", 3, &f->err));
    assert_false(upload_commit(upload, &f->err));
    assert_false(store_has(f->store, &claimed));
}

static void an_upload_shows_at_its_commit(void **state)
{
    struct fixture *f = *state;
    struct digest digest = digest_of("ab", 2);
    AUTO_PTR(upload) upload = upload_new(f->store, &digest, &f->err);
    assert_true(upload_add(upload, "a", 1, &f->err) && upload_add(upload, "b", 1, &f->err));
    assert_false(store_has(f->store, &digest));

    /* Another opening clears away abandoned files, but not those of a store in use. */
    AUTO_FREE char *abandoned = path_join(f->dir, "incoming/abandoned");
    assert_true(dir_make(abandoned, &f->err));
    store_free(store_open(f->dir, STORE_DURABLE, &f->err));
    assert_false(file_exists(abandoned));
    assert_true(upload_commit(upload, &f->err));
    assert_holds(f, "ab");
}

static void overwrite(struct fixture *f, const struct digest *digest, const char *text)
{
    if (f->mode == STORE_DURABLE) {
        AUTO_FREE char *rows = path_join(f->dir, "small.db");
        AUTO(sql) sql = {0};
        assert_true(sql_open(&sql, rows, "unix-excl", &f->err) &&
                    sql_run(&sql, "UPDATE blobs SET bytes = ?",
                            SQL_VALUES(SQL_BLOB(text, strlen(text))), &f->err));
        return;
    }
    AUTO_FREE char *path = store_locate(f->store, digest, false, &f->err);
    assert_int_equal(chmod(path, 0644), 0);
    FILE *file = fopen(path, "w");
    fputs(text, file);
    fclose(file);
}

static void removes_a_damaged_blob(void **state)
{
    struct fixture *f = *state;
    static const char *const DAMAGE[] = {"wrong", "", "too long"};
    for (size_t i = 0; i < COUNT_OF(DAMAGE); i++) {
        struct digest digest = put(f, "right");
        overwrite(f, &digest, DAMAGE[i]);
        assert_unreadable(f, &digest, ERROR_CORRUPT);

        put(f, "right");
        overwrite(f, &digest, DAMAGE[i]);
        assert_null(store_locate(f->store, &digest, i == 0, &f->err));
        assert_int_equal(f->err.kind, ERROR_CORRUPT);
    }
}

static void a_wrong_size_removes_nothing(void **state)
{
    struct fixture *f = *state;
    struct digest digest = put(f, "right");
    digest.size = 1ULL << 50;
    assert_unreadable(f, &digest, ERROR_NOT_FOUND);
    assert_null(store_locate(f->store, &digest, false, &f->err));
    assert_holds(f, "right");
}

static void refuses_another_layout(void **state)
{
    struct fixture *f = *state;
    AUTO_FREE char *path = path_join(f->dir, "layout");
    assert_true(file_write(path, "2\n", 2, 0644, &f->err));
    assert_null(store_open(f->dir, STORE_DURABLE, &f->err));
    assert_non_null(strstr(f->err.message, "layout 2"));
}

static void *put_and_locate(void *store)
{
    struct error err;
    AUTO(blob_list) blobs = {0};
    for (int i = 0; i < 100; i++)
        blob_list_add_data(&blobs, &i, sizeof(i));
    bool ok = store_put(store, &blobs, &err);
    for (size_t i = 0; ok && i < blobs.count; i++) {
        AUTO_FREE char *path = store_locate(store, &blobs.items[i].digest, i % 10 == 0, &err);
        ok = path;
    }
    return ok ? store : NULL;
}

static void writers_may_race(void **state)
{
    struct fixture *f = *state;
    AUTO_PTR(store) other = store_open(f->dir, f->mode, &f->err);
    pthread_t threads[4];
    void *results[4];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_create(&threads[i], NULL, put_and_locate, i % 2 ? other : f->store);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], &results[i]);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_non_null(results[i]);
}

static enum store_mode durable = STORE_DURABLE, cache = STORE_CACHE;

#define TEST(name)                                           \
    {#name " (durable)", name, set_up, tear_down, &durable}, \
    {                                                        \
#name " (cache)", name, set_up, tear_down, &cache    \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(keeps_files_and_data),
        TEST(locates_read_only_files),
        TEST(refuses_wrong_bytes),
        TEST(an_upload_shows_at_its_commit),
        TEST(removes_a_damaged_blob),
        TEST(a_wrong_size_removes_nothing),
        TEST(refuses_another_layout),
        TEST(writers_may_race),
        TEST(keeps_blobs_on_both_sides_of_the_row_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
