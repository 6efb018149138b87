/* The real coordinator after a crash, with a silent worker, and with damage on its disk. */
#include <fcntl.h>
#include <sys/stat.h>

#include "lib/store/small_blobs.h"
#include "lib/store/sql.h"
#include "tests/unit/client_actors.h"

static void restart(struct fixture *f, char *lease_ms)
{
    stop_coordinator(f, SIGKILL);
    disconnect(f);
    assert_ok(f, start_coordinator(f, lease_ms));
}

/* With the coordinator stopped. */
static void edit(struct fixture *f, const char *file, const char *script)
{
    AUTO_FREE char *path = path_join(f->home, file);
    AUTO(sql) sql = {0};
    assert_ok(f, sql_open(&sql, path, NULL, &f->err) && sql_script(&sql, script, &f->err));
}

static char *long_text(size_t length)
{
    char *text = xcalloc(length + 1, 1);
    return memset(text, 'x', length);
}

static uint64_t submit(struct fixture *f)
{
    struct digest empty = digest_of("", 0);
    Reapi__Digest source = wire_digest(&empty);
    Farm__BuildRequest build = FARM__BUILD_REQUEST__INIT, *builds = &build;
    build.name = "queued";
    build.cpu = (char *)machine_cpu();
    build.source = &source;
    build.spec_json = "{}";
    Farm__SubmitRequest request = FARM__SUBMIT_REQUEST__INIT;
    request.builds = &builds;
    request.n_builds = 1;
    AUTO_MESSAGE Farm__BuildList *list =
        client_call(f->sender, "Submit", &request.base, NULL, &f->err);
    assert_ok(f, list);
    return list->builds[0]->id;
}

static void assert_state(struct fixture *f, uint64_t id, const char *state)
{
    Farm__ListRequest request = FARM__LIST_REQUEST__INIT;
    request.id = id;
    AUTO_MESSAGE Farm__BuildList *list =
        client_call(f->sender, "ListBuilds", &request.base, NULL, &f->err);
    assert_ok(f, list);
    assert_string_equal(list->builds[0]->state, state);
}

static Farm__Lease take_build(struct fixture *f, const struct actor *actor, uint64_t id)
{
    AUTO_MESSAGE Farm__Order *order = take_order(f, actor, FARM__ORDER__ORDER_DRIVE);
    assert_int_equal(order->drive->lease->build, id);
    return *order->drive->lease;
}

static void remember(struct fixture *f, const struct build *build, const char *text)
{
    AUTO_JSON *value = json_pack("{ss}", "made of", "this");
    struct digest blob = digest_of(text, strlen(text));
    struct record record = {"compile", digest_of("key", 3), "a.cu", value, value, &blob, 1};
    assert_ok(f, build->farm->remember(build->farm, &record, &f->err));
}

static size_t count_records(struct fixture *f, const struct build *build)
{
    struct digest key = digest_of("key", 3);
    AUTO_JSON *values = build->farm->look_up(build->farm, "compile", &key, &f->err);
    assert_ok(f, values);
    return json_array_size(values);
}

/* A build that leaves `text` in the cache, as a step's output and in a record. */
static uint64_t fill_cache(struct fixture *f, const char *text)
{
    struct build build = open_build(f);
    AUTO(actor) worker = join(f, 1);
    AUTO(sent) sent = send_step(f, &build, "step");
    assert_ok(f, complete(f, take_step(f, &worker, "step"), 0, text));
    assert_made(f, &sent, text, false);
    remember(f, &build, text);
    finish_build(f, &build);
    return build.id;
}

static void a_crash_loses_nothing_acknowledged(void **state)
{
    struct fixture *f = *state;
    uint64_t finished = fill_cache(f, "made");
    AUTO(actor) driver = join(f, 0);
    uint64_t driven = submit(f);
    struct build old = {.lease = take_build(f, &driver, driven)};
    Farm__BuildId cancelled = FARM__BUILD_ID__INIT;
    cancelled.id = submit(f);
    assert_ok(f, tell(f, f->sender, "Cancel", &cancelled.base));
    uint64_t queued = submit(f);
    stop_coordinator(f, SIGKILL);
    actor_release(&driver);
    restart(f, "600000");

    struct build build = open_build(f);
    assert_int_equal(build.id, queued + 1);
    assert_state(f, finished, "succeeded");
    assert_state(f, cancelled.id, "cancelled");
    assert_state(f, driven, "queued");
    assert_state(f, queued, "queued");
    assert_int_equal(count_records(f, &build), 1);
    AUTO(sent) sent = send_step(f, &build, "step");
    assert_made(f, &sent, "made", true);
    finish_build(f, &build);

    driver = join(f, 0);
    take_build(f, &driver, driven);
    Farm__BuildResult late = FARM__BUILD_RESULT__INIT;
    late.lease = &old.lease;
    assert_false(tell(f, f->sender, "Finish", &late.base));
}

static void a_silent_worker_loses_its_lease(void **state)
{
    struct fixture *f = *state;
    restart(f, "100");
    struct build build = open_build(f);
    AUTO(actor) silent = join(f, 1);
    AUTO(sent) sent = send_step(f, &build, "step");
    struct duty old = take_step(f, &silent, "step");
    assert_null(stream_receive(silent.stream, &f->err));
    assert_non_null(strstr(f->err.cause[0] ? f->err.cause : f->err.message, "let a lease expire"));
    assert_false(complete(f, old, 0, "late"));

    AUTO(actor) heir = join(f, 1);
    assert_true(take_step(f, &heir, "step").lease > old.lease);
    actor_release(&heir);
    finish_build(f, &build);
}

/* As a failing disk would: size, inode and mtime stay. */
static void damage(struct fixture *f, const struct digest *digest)
{
    if (digest->size <= SMALL_BLOB_BYTES) {
        stop_coordinator(f, SIGTERM);
        AUTO_FREE char *script =
            str_format("UPDATE blobs SET bytes = zeroblob(length(bytes)) WHERE digest = '%s'",
                       digest_text(digest).text);
        edit(f, "store/small.db", script);
        restart(f, "600000");
        return;
    }
    AUTO_FREE char *path = str_format("%s/store/blobs/%.2s/%s", f->home, digest->hex, digest->hex);
    assert_int_equal(chmod(path, 0644), 0);
    AUTO_CLOSE int fd = open(path, O_WRONLY);
    assert_int_equal(pwrite(fd, "?", 1, 7), 1);
    assert_int_equal(futimens(fd, (struct timespec[]){{STORE_MTIME}, {STORE_MTIME}}), 0);
}

/* A row, a file that travels in a batch, and one that is streamed. */
static const size_t SIZES[] = {100, SMALL_BLOB_BYTES + 1, 3 << 20};

static void a_corrupt_blob_is_never_served(void **state)
{
    struct fixture *f = *state;
    for (size_t i = 0; i < COUNT_OF(SIZES); i++) {
        AUTO_FREE char *text = long_text(SIZES[i]);
        AUTO(blob_list) blobs = {0};
        struct digest digest = blob_list_add_data(&blobs, text, SIZES[i]);
        assert_ok(f, client_upload(f->sender, &blobs, NULL, &f->err));
        damage(f, &digest);
        assert_false(client_download(f->receiver, &digest, 1, NULL, &f->err));
        assert_int_equal(f->err.kind, ERROR_CORRUPT);
        assert_non_null(strstr(f->err.message, "damaged on disk"));

        assert_ok(f, client_upload(f->sender, &blobs, NULL, &f->err) &&
                         client_download(f->receiver, &digest, 1, NULL, &f->err));
    }
}

static void a_damaged_result_is_made_again(void **state)
{
    struct fixture *f = *state;
    for (size_t i = 0; i < COUNT_OF(SIZES); i++) {
        AUTO_FREE char *text = long_text(SIZES[i]);
        struct digest digest = digest_of(text, SIZES[i]);
        fill_cache(f, text);
        damage(f, &digest);
        restart(f, "600000");
        if (i % 2)
            continue; /* the next step is then the first to meet the damage */
        struct build build = open_build(f);
        assert_int_equal(count_records(f, &build), 0);
        finish_build(f, &build);
    }
}

static void a_record_keeps_its_ingredients_and_stays_in_its_scope(void **state)
{
    struct fixture *f = *state;
    fill_cache(f, "made");
    stop_coordinator(f, SIGTERM);
    edit(f, "state.db",
         "UPDATE records SET scope = 'another'"
         " WHERE scope = 'trusted' AND ingredients = '{\"made of\":\"this\"}'");
    restart(f, "600000");
    struct build build = open_build(f);
    assert_int_equal(count_records(f, &build), 0);
    AUTO(sent) sent = send_step(f, &build, "step");
    assert_made(f, &sent, "made", true);
    finish_build(f, &build);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_crash_loses_nothing_acknowledged),
        TEST(a_silent_worker_loses_its_lease),
        TEST(a_corrupt_blob_is_never_served),
        TEST(a_damaged_result_is_made_again),
        TEST(a_record_keeps_its_ingredients_and_stays_in_its_scope),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
