/* Reading and setting cgroup limits, on folders that stand for the kernel's. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/machine.h"
#include "lib/base/mem.h"
#include "lib/base/path.h"
#include "lib/base/str.h"
#include "lib/sandbox/cgroup.h"

static struct error err;

static void put(const char *root, const char *name, const char *text)
{
    AUTO_FREE char *path = path_join(root, name);
    AUTO_FREE char *dir = path_dir(path);
    assert_true(dir_make(dir, &err) && file_write(path, text, strlen(text), 0644, &err));
}

static void assert_holds(const char *root, const char *name, const char *text)
{
    AUTO_FREE char *path = path_join(root, name);
    AUTO(strbuf) found = {0};
    assert_true(file_read(path, 100, &found, &err));
    assert_string_equal(strbuf_str(&found), text);
}

static void the_tightest_limit_above_us_counts(void **state)
{
    (void)state;
    AUTO_TEMP_DIR char *root = dir_make_temp("/tmp", "farm-limits-", &err);
    assert_int_equal(machine_limits(root).memory, UINT64_MAX);
    put(root, "proc/self/cgroup", "0::/a/b:c\n");
    put(root, "sys/fs/cgroup/a/b:c/memory.max", "max\n");
    put(root, "sys/fs/cgroup/a/b:c/cpu.max", "250000 100000\n");
    put(root, "sys/fs/cgroup/a/memory.max", "4096\n");
    put(root, "sys/fs/cgroup/a/cpu.max", "max 100000\n");
    put(root, "sys/fs/cgroup/memory.max", "8192\n");
    assert_int_equal(machine_limits(root).memory, 4096);
    assert_int_equal(machine_limits(root).cores, 3);
}

static void version_1_is_read_where_a_container_shows_only_its_own_folder(void **state)
{
    (void)state;
    AUTO_TEMP_DIR char *root = dir_make_temp("/tmp", "farm-limits-", &err);
    put(root, "proc/self/cgroup", "4:memory:/docker/1\n2:cpuacct,cpu:/job\n0::/\n");
    put(root, "sys/fs/cgroup/memory/memory.limit_in_bytes", "8192\n");
    put(root, "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
    put(root, "sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    put(root, "sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "200000\n");
    put(root, "sys/fs/cgroup/cpu/job/cpu.cfs_period_us", "100000\n");
    assert_int_equal(machine_limits(root).memory, 8192);
    assert_int_equal(machine_limits(root).cores, 2);
}

static void only_a_cgroup_that_is_all_ours_is_split(void **state)
{
    (void)state;
    AUTO_TEMP_DIR char *own = dir_make_temp("/tmp", "farm-limits-", &err);
    AUTO_FREE char *alone = str_format("%d\n", (int)getpid());
    AUTO_FREE char *shared = str_format("%s1\n", alone);
    put(own, "cgroup.subtree_control", "");
    put(own, "worker/cgroup.procs", "");
    put(own, "steps/memory.max", "");
    put(own, "cgroup.procs", alone);
    put(own, "cgroup.controllers", "cpu pids\n");
    assert_null(cgroup_make_limited(own, 4096, &err));
    assert_non_null(strstr(err.message, "no memory controller"));
    put(own, "cgroup.procs", shared);
    put(own, "cgroup.controllers", "cpu memory pids\n");
    assert_null(cgroup_make_limited(own, 4096, &err));
    assert_non_null(strstr(err.message, "other processes"));
    assert_holds(own, "worker/cgroup.procs", "");

    put(own, "cgroup.procs", alone);
    AUTO_FREE char *cgroup = cgroup_make_limited(own, 4096, &err);
    assert_string_equal(path_within(cgroup, own), "steps/cgroup.procs");
    assert_holds(own, "worker/cgroup.procs", "0");
    assert_holds(own, "cgroup.subtree_control", "+memory");
    assert_holds(own, "steps/memory.max", "4096");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_tightest_limit_above_us_counts),
        cmocka_unit_test(version_1_is_read_where_a_container_shows_only_its_own_folder),
        cmocka_unit_test(only_a_cgroup_that_is_all_ours_is_split),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
