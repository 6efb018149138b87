#include <sys/stat.h>

#include "lib/client/plan_wire.h"
#include "tests/unit/client_fixture.h"

static void add_blob(struct fixture *f, struct blob_list *blobs, size_t size, bool in_file)
{
    AUTO_FREE unsigned char *bytes = xmalloc(size);
    for (size_t i = 0; i < size; i++)
        bytes[i] = (unsigned char)(i < sizeof(size) ? (size_t)random() : i + size);
    if (!in_file) {
        blob_list_add_data(blobs, bytes, size);
        return;
    }
    struct digest digest = digest_of(bytes, size);
    AUTO_FREE char *path = path_join(f->dir, digest.hex);
    assert_ok(f, file_write(path, bytes, size, 0644, &f->err));
    blob_list_add_file(blobs, &digest, path);
}

struct round_trip {
    const struct fixture *f;
    const struct blob_list *blobs;
    pthread_t thread;
    bool ok;
    struct error err;
};

static void *send_and_fetch(void *context)
{
    struct round_trip *trip = context;
    AUTO_FREE struct digest *digests = xcalloc(trip->blobs->count, sizeof(*digests));
    for (size_t i = 0; i < trip->blobs->count; i++)
        digests[i] = trip->blobs->items[i].digest;
    trip->ok = client_upload(trip->f->sender, trip->blobs, NULL, &trip->err) &&
               client_download(trip->f->receiver, digests, trip->blobs->count, NULL, &trip->err);
    return NULL;
}

static void blobs_of_every_size_travel_for_many_threads(void **state)
{
    struct fixture *f = *state;
    static const size_t SIZES[] = {0, 1, 1 << 20, (1 << 20) + 1, 2 << 20, (4 << 20) + 5};
    AUTO(blob_list) blobs = {0};
    for (size_t i = 0; i < 2 * COUNT_OF(SIZES); i++)
        add_blob(f, &blobs, SIZES[i / 2], i % 2);
    for (size_t i = 0; i < 1100; i++)
        add_blob(f, &blobs, 5000, i % 2);

    struct round_trip trips[6];
    for (size_t i = 0; i < COUNT_OF(trips); i++) {
        trips[i] = (struct round_trip){f, &blobs};
        pthread_create(&trips[i].thread, NULL, send_and_fetch, &trips[i]);
    }
    for (size_t i = 0; i < COUNT_OF(trips); i++)
        pthread_join(trips[i].thread, NULL);
    for (size_t i = 0; i < COUNT_OF(trips); i++)
        assert_ok(&trips[i], trips[i].ok);
    for (size_t i = 0; i < blobs.count; i++) {
        AUTO(strbuf) bytes = {0};
        assert_ok(f,
                  store_read(client_store(f->receiver), &blobs.items[i].digest, &bytes, &f->err));
    }
}

static void a_changed_file_is_named_and_not_stored(void **state)
{
    struct fixture *f = *state;
    static const size_t SIZES[][2] = {{99, 99}, {99, 98}, {3 << 20, 3 << 20}, {3 << 20, 1}};
    for (size_t i = 0; i < COUNT_OF(SIZES); i++) {
        AUTO(blob_list) blobs = {0};
        add_blob(f, &blobs, SIZES[i][0], true);
        AUTO_FREE char *zeros = xcalloc(SIZES[i][1], 1);
        assert_ok(f, file_write(blobs.items[0].path, zeros, SIZES[i][1], 0644, &f->err));
        assert_false(client_upload(f->sender, &blobs, NULL, &f->err));
        assert_int_equal(f->err.kind, ERROR_INVALID);
        assert_non_null(strstr(f->err.message, blobs.items[0].path));
        assert_false(client_download(f->receiver, &blobs.items[0].digest, 1, NULL, &f->err));
        assert_int_equal(f->err.kind, ERROR_NOT_FOUND);
    }
}

static void a_corrupt_local_blob_is_fetched_again(void **state)
{
    struct fixture *f = *state;
    AUTO(blob_list) blobs = {0};
    struct digest digest = blob_list_add_data(&blobs, "right", 5), found;
    assert_ok(f, client_upload(f->sender, &blobs, NULL, &f->err));
    AUTO_FREE char *path = client_locate(f->receiver, &digest, false, NULL, &f->err);

    assert_ok(f, path && file_write(path, "wrong", 5, 0444, &f->err));
    AUTO_FREE char *again = client_locate(f->receiver, &digest, true, NULL, &f->err);
    assert_ok(f, again && digest_of_file(again, &found, &f->err));
    assert_true(digest_equal(&digest, &found));

    AUTO(strbuf) bytes = {0};
    assert_ok(f, file_write(path, "wrong", 5, 0444, &f->err));
    assert_ok(f, client_read(f->receiver, &digest, &bytes, NULL, &f->err));
    assert_string_equal(bytes.data, "right");
}

static void assert_entry(const char *dir, const char *name, mode_t mode)
{
    AUTO_FREE char *path = path_join(dir, name);
    struct stat st;
    assert_int_equal(lstat(path, &st), 0);
    assert_int_equal(st.st_mode, mode);
    assert_int_equal(st.st_mtime, 12345);
    assert_true(S_ISDIR(mode) || st.st_nlink == 1);
}

static void a_fetched_tree_is_a_copy_with_one_mtime(void **state)
{
    struct fixture *f = *state;
    AUTO(blob_list) blobs = {0};
    AUTO(tree) tree = {0};
    struct digest text = blob_list_add_data(&blobs, "text", 4), empty = digest_of("", 0), root;
    tree_add_file(&tree, "a/b/plain", &text, false, NULL);
    tree_add_file(&tree, "a/program", &text, true, NULL);
    tree_add_file(&tree, "empty", &empty, false, NULL);
    tree_add_symlink(&tree, "link", "../nowhere");
    tree_add_dir(&tree, "hollow");
    assert_ok(f, tree_encode(&tree, &blobs, &root, &f->err) &&
                     client_upload(f->sender, &blobs, NULL, &f->err));

    struct build build = open_build(f);
    AUTO_FREE char *dir = path_join(f->dir, "fetched");
    assert_ok(f, build.farm->fetch_tree(build.farm, &root, dir, 12345, NULL, &f->err));
    finish_build(f, &build);
    assert_entry(dir, "", S_IFDIR | 0755);
    assert_entry(dir, "a/b", S_IFDIR | 0755);
    assert_entry(dir, "hollow", S_IFDIR | 0755);
    assert_entry(dir, "a/b/plain", S_IFREG | 0644);
    assert_entry(dir, "a/program", S_IFREG | 0755);
    assert_entry(dir, "empty", S_IFREG | 0644);
    assert_entry(dir, "link", S_IFLNK | 0777);
}

static void records_come_back_newest_first(void **state)
{
    struct fixture *f = *state;
    struct build build = open_build(f);
    struct record record = {"compile", digest_of("key", 3), "a.cu"};
    for (int i = 1; i <= 2; i++) {
        AUTO_JSON *value = json_pack("{si}", "n", i);
        record.value = value;
        assert_ok(f, build.farm->remember(build.farm, &record, &f->err));
    }
    AUTO_JSON *values = build.farm->look_up(build.farm, "compile", &record.key, &f->err);
    finish_build(f, &build);
    AUTO_FREE char *text = json_canonical(values);
    assert_string_equal(text, "[{\"n\":2},{\"n\":1}]");
}

/* How many `output` events the build has; each must carry its own place in the log. */
static int count_outputs(struct fixture *f, uint64_t build)
{
    Farm__WatchRequest request = FARM__WATCH_REQUEST__INIT;
    request.build = build;
    AUTO_PTR(stream) stream =
        stream_open(client_channel(f->sender), &farm__farm__descriptor, "Watch", NULL);
    stream_send(stream, &request.base, true);
    for (int count = 0;;) {
        AUTO_MESSAGE Farm__EventList *list = stream_receive(stream, &f->err);
        if (!list)
            return f->err.kind == ERROR_NONE ? count : -1;
        for (size_t i = 0; i < list->n_events; i++) {
            AUTO_JSON *data = json_parse(list->events[i]->data_json, &f->err);
            if (str_equal(list->events[i]->type, "output"))
                assert_int_equal(json_get_int(data, "n"), count++);
        }
    }
}

static void events_of_any_size_arrive_in_order_before_the_end(void **state)
{
    struct fixture *f = *state;
    struct build build = open_build(f);
    AUTO_FREE char *huge = xmalloc(RPC_MESSAGE_LIMIT);
    memset(huge, '\1', RPC_MESSAGE_LIMIT);
    for (int i = 0; i < 2500; i++)
        build.farm->report(
            build.farm, "output",
            json_pack("{si ss#}", "n", i, "text", huge, i == 7 ? RPC_MESSAGE_LIMIT : 400));
    finish_build(f, &build);
    assert_int_equal(count_outputs(f, build.id), 2500);
}

static void a_command_is_sorted_for_its_key(void **state)
{
    (void)state;
    AUTO(plan) plan = {0};
    struct step *step = plan_add(&plan, "g++", NULL);
    STRVEC_PUSH(&step->env, "A0=1", "A=x=y");
    STRVEC_PUSH(&step->outputs, "b", "a", "b");
    step->rooted = true;
    step->toolchain = step->input_root = digest_of("", 0);
    AUTO(plan_wire) wire;
    plan_wire_init(&wire, &plan, NULL);

    const Reapi__Command *command = wire.message.steps[0]->command;
    assert_string_equal(command->environment_variables[0]->name, "A");
    assert_string_equal(command->environment_variables[0]->value, "x=y");
    assert_int_equal(command->n_output_paths, 2);
    assert_string_equal(command->output_paths[0], "a");
    Reapi__Property *const *properties = wire.message.steps[0]->platform->properties;
    assert_string_equal(properties[0]->name, "ISA");
    assert_string_equal(properties[1]->name, "rooted");
    assert_string_equal(properties[2]->value, digest_text(&step->toolchain).text);
}

static void collect_all(struct fixture *f)
{
    Farm__Size nothing = FARM__SIZE__INIT;
    Farm__CollectRequest request = FARM__COLLECT_REQUEST__INIT;
    request.target = &nothing;
    assert_ok(f, tell(f, f->sender, "Collect", &request.base));
}

static void a_hold_keeps_what_was_sent_or_asked_for_since(void **state)
{
    struct fixture *f = *state;
    AUTO(blob_list) blobs = {0};
    for (size_t i = 0; i < 6; i++)
        add_blob(f, &blobs, i % 2 ? 100 : 1 << 20, false);
    assert_ok(f, client_upload(f->sender, &(struct blob_list){blobs.items, 4}, NULL, &f->err));
    cancel_sleep(NULL, 2); /* times of use are in milliseconds */

    AUTO_PTR(stream) hold = client_hold(f->sender, NULL);
    assert_non_null(hold);
    assert_ok(f, client_upload(f->sender, &(struct blob_list){blobs.items + 2, 4}, NULL, &f->err));
    collect_all(f);
    collect_all(f);
    for (size_t i = 0; i < blobs.count; i++)
        assert_int_equal(client_download(f->receiver, &blobs.items[i].digest, 1, NULL, &f->err),
                         i >= 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(blobs_of_every_size_travel_for_many_threads),
        cmocka_unit_test(a_changed_file_is_named_and_not_stored),
        cmocka_unit_test(a_corrupt_local_blob_is_fetched_again),
        cmocka_unit_test(a_fetched_tree_is_a_copy_with_one_mtime),
        cmocka_unit_test(records_come_back_newest_first),
        cmocka_unit_test(events_of_any_size_arrive_in_order_before_the_end),
        cmocka_unit_test(a_command_is_sorted_for_its_key),
        cmocka_unit_test(a_hold_keeps_what_was_sent_or_asked_for_since),
    };
    umask(022);
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
