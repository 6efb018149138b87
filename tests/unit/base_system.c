/* Files, processes and cancelling. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/mem.h"
#include "lib/base/path.h"
#include "lib/base/process.h"
#include "lib/base/str.h"
#include "lib/base/watchdog.h"

static struct error err;

static char *scratch(void)
{
    char *dir = dir_make_temp(getenv("TMPDIR") ?: "/tmp", "base-", &err);
    assert_non_null(dir);
    return dir;
}

static void files_are_replaced_whole(void **state)
{
    (void)state;
    AUTO_TEMP_DIR char *dir = scratch();
    AUTO_FREE char *path = path_join(dir, "file");
    mode_t before = umask(077);
    assert_true(file_write(path, "longer", 6, 0400, &err));
    assert_true(file_write(path, "new", 3, 0755, &err));
    umask(before);
    struct stat st;
    assert_int_equal(stat(path, &st), 0);
    assert_int_equal(st.st_mode & 0777, 0755);

    assert_false(file_copy(dir, path, 0644, &err));
    AUTO(strbuf) text = {0};
    AUTO(strvec) names = {0};
    assert_true(file_read(path, 3, &text, &err) && dir_list(dir, &names, &err));
    assert_string_equal(text.data, "new");
    assert_int_equal(names.count, 1);
    assert_false(file_read(path, 2, &text, &err));
    assert_int_equal(err.kind, ERROR_INVALID);
}

static void removal_follows_no_link(void **state)
{
    (void)state;
    AUTO_TEMP_DIR char *dir = scratch();
    AUTO_FREE char *kept = path_join(dir, "kept/inner"), *gone = path_join(dir, "gone");
    AUTO_FREE char *link = path_join(gone, "link");
    assert_true(dir_make(kept, &err) && dir_make(gone, &err));
    assert_int_equal(symlink("../kept", link) || chmod(gone, 0500), 0);
    assert_true(dir_remove(gone, &err) && dir_remove(gone, &err));
    assert_false(file_exists(gone));
    assert_true(dir_exists(kept));
}

static void a_lock_has_one_holder(void **state)
{
    (void)state;
    AUTO_TEMP_DIR char *dir = scratch();
    AUTO_FREE char *path = path_join(dir, "lock");
    int first = file_lock(path, false, &err);
    assert_int_equal(file_lock(path, false, &err), -1);
    assert_int_equal(err.kind, ERROR_UNAVAILABLE);
    close(first);
    AUTO_CLOSE int second = file_lock(path, false, &err);
    assert_true(second >= 0);
}

static void streams_may_exceed_a_pipe(void **state)
{
    (void)state;
    AUTO(strbuf) input = {0};
    strbuf_addf(&input, "%1000000s", "");
    AUTO(process) process = {.input = &input};
    STRVEC_PUSH(&process.argv, "sh", "-c", "head -c 200000 /dev/zero >&2; cat; kill -TERM $$");
    assert_true(process_run(&process, &err));
    assert_int_equal(process.out.length, input.length);
    assert_int_equal(process.err.length, 200000);
    assert_int_equal(process.signal, SIGTERM);
    assert_int_equal(process.status, 128 + SIGTERM);
}

static void failures_say_why(void **state)
{
    (void)state;
    AUTO(process) failing = {0};
    STRVEC_PUSH(&failing.argv, "sh", "-c", "echo why >&2; exit 3");
    assert_false(process_check(&failing, &err));
    assert_string_equal(err.message, "sh ended with status 3");
    assert_string_equal(err.cause, "why");
}

static void a_missing_program_is_not_found(void **state)
{
    (void)state;
#ifdef FARM_EMULATED
    print_message("skipped: under qemu, posix_spawn() cannot tell that an exec has failed\n");
    skip();
#endif
    AUTO(process) missing = {0};
    strvec_push(&missing.argv, "/no/such/program");
    assert_false(process_run(&missing, &err));
    assert_int_equal(err.kind, ERROR_NOT_FOUND);
}

static void fire(void *cancel, const char *data, size_t length)
{
    (void)data, (void)length;
    cancel_fire(cancel);
}

/* The child's own child holds a pipe, which ends only when that has ended too. */
static void no_child_outlives_an_exit_or_a_cancel(void **state)
{
    (void)state;
    for (int cancels = 0; cancels < 2; cancels++) {
        int ends[2];
        assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
        struct cancel cancel = {0};
        AUTO(process) process = {
            .fd3 = ends[1], .cancel = &cancel, .on_output = fire, .context = &cancel};
        STRVEC_PUSH(&process.argv, "sh", "-c", cancels ? "sleep 100 & echo; wait" : "sleep 100 &");
        assert_int_equal(process_run(&process, &err), !cancels);
        assert_int_equal(process.signal, cancels ? SIGKILL : 0);
        close(ends[1]);
        assert_int_equal(poll(&(struct pollfd){.fd = ends[0]}, 1, 50000), 1);
        close(ends[0]);
    }
}

static void count(void *calls)
{
    ++*(int *)calls;
}

static void hooks_run_once_and_not_after_release(void **state)
{
    (void)state;
    struct cancel parent = {0}, child = {0};
    AUTO(cancel_hook) chain = {0}, early = {0}, released = {0}, late = {0};
    int calls[3] = {0};
    cancel_hook_chain(&parent, &chain, &child);
    cancel_hook_add(&child, &released, count, &calls[0]);
    cancel_hook_add(&child, &early, count, &calls[1]);
    cancel_hook_release(&released);
    assert_true(cancel_sleep(&child, 1));
    cancel_fire(&parent);
    cancel_hook_add(&child, &late, count, &calls[2]);
    cancel_fire(&child);
    assert_memory_equal(calls, ((int[]){0, 1, 1}), sizeof(calls));
    assert_false(cancel_sleep(&child, 100000));
}

static void a_descriptor_that_was_closed_early_is_not_closed_again(void **state)
{
    (void)state;
    AUTO_CLOSE int others = -1;
    {
        AUTO_CLOSE int ours = open("/", O_RDONLY);
        auto_close(&ours);
        others = open("/", O_RDONLY); /* it gets the same number */
    }
    assert_int_not_equal(fcntl(others, F_GETFD), -1);
}

static void a_process_that_closes_its_output_keeps_its_limits(void **state)
{
    (void)state;
    AUTO(watchdog) watchdog;
    watchdog_init(&watchdog, &(struct limits){.of[LIMIT_PROCESSES] = 2}, NULL);
    AUTO(process) process = {.cancel = &watchdog.cancel};
    STRVEC_PUSH(&process.argv, "sh", "-c", "exec >&- 2>&-; sleep 30 & sleep 30 & wait");
    assert_false(process_run(&process, &err));
    assert_int_equal(watchdog.passed, LIMIT_PROCESSES);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(files_are_replaced_whole),
        cmocka_unit_test(removal_follows_no_link),
        cmocka_unit_test(a_descriptor_that_was_closed_early_is_not_closed_again),
        cmocka_unit_test(a_process_that_closes_its_output_keeps_its_limits),
        cmocka_unit_test(a_lock_has_one_holder),
        cmocka_unit_test(streams_may_exceed_a_pipe),
        cmocka_unit_test(failures_say_why),
        cmocka_unit_test(a_missing_program_is_not_found),
        cmocka_unit_test(no_child_outlives_an_exit_or_a_cancel),
        cmocka_unit_test(hooks_run_once_and_not_after_release),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
