#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>

#include "lib/compile/trace.h"

static void what_read_the_cpus_features_holds_only_for_those(void **state)
{
    (void)state;
    static const char RECORDS[] = "k " CPU_INFO_PATH "\0k /proc/meminfo";
    AUTO(strbuf) log = {0};
    AUTO(trace) trace = {0};
    AUTO(observed) observed = {0};
    struct view view = {0};
    strbuf_add(&log, RECORDS, sizeof(RECORDS));
    trace_absorb(&trace, &log, TRACE_OF_BACKEND, &view, NULL, &observed);
    assert_int_equal(observed.findings.count, 1);
    assert_true(observed_get(&observed, CPU_INFO_PATH)->digest.size > 0);
    assert_null(observed_first_change(&observed, &view));

    observed_put(&observed, CPU_INFO_PATH, (struct finding){FOUND_FILE, digest_of("sse", 3)});
    assert_string_equal(observed_first_change(&observed, &view), CPU_INFO_PATH);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_read_the_cpus_features_holds_only_for_those),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
