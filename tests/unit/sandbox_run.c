#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/mem.h"
#include "lib/base/path.h"
#include "lib/base/str.h"
#include "lib/sandbox/sandbox.h"

struct fixture {
    char *dir; /* shown at /out, writable */
    struct sandbox sandbox;
    struct process process;
    struct error err;
};

static int set_up(void **state)
{
    struct fixture *f = *state = NEW(struct fixture);
    f->dir = dir_make_temp("/tmp", "farm-sandbox-", &f->err);
    sandbox_show_system(&f->sandbox);
    sandbox_add(&f->sandbox, MOUNT_WRITE, f->dir, "/out");
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *f = *state;
    process_release(&f->process);
    sandbox_release(&f->sandbox);
    auto_temp_dir(&f->dir);
    free(f);
    return 0;
}

static struct fixture *start(void **state)
{
    struct fixture *f = *state;
    if (!sandbox_probe(&f->err)) {
        print_message("skipped: %s: %s\n", f->err.message, f->err.cause);
        skip();
    }
    return f;
}

static bool shell(struct fixture *f, const char *script)
{
    process_release(&f->process);
    STRVEC_PUSH(&f->process.argv, "/bin/sh", "-c", script);
    return sandbox_run(&f->sandbox, &f->process, &f->err);
}

static const char *output_of(struct fixture *f, const char *script)
{
    if (!shell(f, script))
        fail_msg("%s: %s", f->err.message, f->err.cause);
    return strbuf_str(&f->process.out);
}

static void passes_streams_and_status(void **state)
{
    struct fixture *f = start(state);
    AUTO(strbuf) input = {0};
    strbuf_add_str(&input, "in\n");
    f->process.input = &input;
    f->process.cwd = "/out";
    assert_string_equal(output_of(f, "cat; pwd; echo no >&2; exit 7"), "in\n/out\n");
    assert_string_equal(strbuf_str(&f->process.err), "no\n");
    assert_int_equal(f->process.status, 7);
}

static void gives_exactly_the_variables(void **state)
{
    struct fixture *f = start(state);
    AUTO(strvec) env = {0};
    STRVEC_PUSH(&env, "B=two words", "A=");
    f->process.env = &env;
    strvec_push(&f->process.argv, "/usr/bin/env");
    assert_true(sandbox_run(&f->sandbox, &f->process, &f->err));
    assert_string_equal(strbuf_str(&f->process.out), "B=two words\nA=\n");
}

static void tells_signals_from_statuses(void **state)
{
    struct fixture *f = start(state);
    output_of(f, "kill -TERM $$; sleep 5");
    assert_int_equal(f->process.signal, SIGTERM);
    assert_int_equal(f->process.status, 128 + SIGTERM);
    output_of(f, "exit 143");
    assert_int_equal(f->process.signal, 0);
    assert_int_equal(f->process.status, 143);
}

static void a_failed_start_is_an_error(void **state)
{
    struct fixture *f = start(state);
    strvec_push(&f->process.argv, "/no/such/program");
    assert_false(sandbox_run(&f->sandbox, &f->process, &f->err));
    assert_non_null(strstr(f->err.message, "/no/such/program"));

    f->process.cwd = "/no/such/folder";
    assert_false(shell(f, "true"));
    assert_non_null(strstr(f->err.message, "/no/such/folder"));

    f->process.cwd = NULL;
    sandbox_add(&f->sandbox, MOUNT_READ, "/no/such/source", "/source");
    assert_false(shell(f, "true"));
    assert_non_null(strstr(f->err.cause, "/no/such/source"));
}

static void measures_the_command_alone(void **state)
{
    struct fixture *f = start(state);
    size_t ballast_bytes = 96 << 20;
    AUTO_FREE char *ballast = xmalloc(ballast_bytes);
    explicit_bzero(ballast, ballast_bytes);
    output_of(f, "true");
    assert_in_range(f->process.peak_bytes, 1, 32 << 20);
    output_of(f, "dd if=/dev/zero of=/dev/null bs=64M count=8; true");
    assert_in_range(f->process.peak_bytes, 64 << 20, 90 << 20);
    assert_true(f->process.cpu_ms > 0);
}

static void shows_only_its_mounts(void **state)
{
    struct fixture *f = start(state);
    assert_string_equal(output_of(f,
                                  "for p in /etc/shadow /etc/pip.conf /home /tmp /proc/self/fd/3;"
                                  "do test -e $p && echo $p; done;"
                                  "for p in /x /usr/x /etc/x /out/x;"
                                  "do touch $p && echo $p; done;"
                                  "uname -n; grep CapEff /proc/self/status;"
                                  "grep : /proc/net/dev | grep -c eth"),
                        "/out/x\nwheelfarm\nCapEff:\t0000000000000000\n0\n");
}

static void a_folder_can_be_the_root(void **state)
{
    struct fixture *f = start(state);
    AUTO_FREE char *root = path_join(f->dir, "root");
    assert_true(dir_make(root, &f->err));
    sandbox_release(&f->sandbox);
    sandbox_add(&f->sandbox, MOUNT_WRITE, root, "/");
    sandbox_show_system(&f->sandbox);
    assert_string_equal(output_of(f, "echo marked > /mark && cat /mark"), "marked\n");

    /* That run left the mount points, and the symlinks. */
    f->sandbox.mounts[0].kind = MOUNT_READ;
    assert_string_equal(output_of(f, "touch /mark 2>/dev/null || cat /mark /proc/self/comm"),
                        "marked\ncat\n");
}

static void shows_a_path_behind_a_symlink(void **state)
{
    struct fixture *f = start(state);
    output_of(f, "cd /out; mkdir real; ln -s real link; echo a > real/a; echo b > real/b");
    AUTO_FREE char *path = path_join(f->dir, "link/a");
    sandbox_show(&f->sandbox, path);
    sandbox_show(&f->sandbox, path);
    sandbox_show(&f->sandbox, "/bin/sh");
    sandbox_show(&f->sandbox, "/no/such/path");
    AUTO_FREE char *script = str_format("cat %s/link/*", f->dir);
    assert_string_equal(output_of(f, script), "a\n");
}

static void cancel_on_output(void *cancel, const char *data, size_t length)
{
    (void)data;
    (void)length;
    cancel_fire(cancel);
}

static void assert_nobody_holds_the_lock(struct fixture *f)
{
    AUTO_FREE char *path = path_join(f->dir, "lock");
    AUTO_CLOSE int fd = open(path, O_RDONLY);
    assert_int_equal(flock(fd, LOCK_EX | LOCK_NB), 0);
}

static void nothing_outlives_it(void **state)
{
    struct fixture *f = start(state);
    output_of(f, "exec 9> /out/lock; flock 9; setsid sleep 60 > /dev/null 2>&1 &");
    assert_nobody_holds_the_lock(f);

    struct cancel cancel = {0};
    f->process.cancel = &cancel;
    f->process.on_output = cancel_on_output;
    f->process.context = &cancel;
    assert_false(shell(f, "exec 9> /out/lock; flock 9; setsid sleep 60 > /dev/null 2>&1 &"
                          "echo started; sleep 60"));
    assert_int_equal(f->err.kind, ERROR_CANCELLED);
    assert_nobody_holds_the_lock(f);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(passes_streams_and_status),   TEST(gives_exactly_the_variables),
        TEST(tells_signals_from_statuses), TEST(a_failed_start_is_an_error),
        TEST(measures_the_command_alone),  TEST(shows_only_its_mounts),
        TEST(a_folder_can_be_the_root),    TEST(shows_a_path_behind_a_symlink),
        TEST(nothing_outlives_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
