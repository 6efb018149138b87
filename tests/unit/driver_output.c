/* What is made of a backend's output: events and diagnoses. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "lib/base/mem.h"
#include "lib/base/str.h"
#include "lib/driver/diagnosis.h"
#include "lib/driver/transcript.h"

struct listener {
    struct farm farm;
    struct strvec texts;
};

static void listener_release(struct listener *listener)
{
    strvec_release(&listener->texts);
}

static void note(struct farm *farm, const char *type, json_t *data)
{
    assert_string_equal(type, "output");
    strvec_push(&CONTAINER_OF(farm, struct listener, farm)->texts, json_get_string(data, "text"));
    json_decref(data);
}

static void events_hold_whole_lines(void **state)
{
    (void)state;
    AUTO(listener) listener = {.farm.report = note};
    AUTO(transcript) transcript = {.farm = &listener.farm};
    transcript_add(&transcript, "caf\xc3", 4);
    transcript_add(&transcript, "\xa9\nb\nc\0", 6);
    transcript_finish(&transcript);
    transcript_finish(&transcript);
    AUTO_FREE char *all = strvec_join(&listener.texts, "|");
    assert_string_equal(all, "caf\u00e9\nb\n|c\ufffd\n");
}

static void endless_line_takes_bounded_memory(void **state)
{
    (void)state;
    AUTO(listener) listener = {.farm.report = note};
    AUTO(transcript) transcript = {.farm = &listener.farm};
    char chunk[4096];
    memset(chunk, 'x', sizeof(chunk));
    for (int i = 0; i < 1024; i++) {
        transcript_add(&transcript, chunk, sizeof(chunk));
        assert_in_range(transcript.pending.length, 0, TRANSCRIPT_MAX_LINE);
        assert_in_range(transcript.tail.length, 0, 2 * TRANSCRIPT_TAIL);
    }
    assert_int_equal(listener.texts.count, 1024 * sizeof(chunk) / TRANSCRIPT_MAX_LINE);
}

static void failures_are_diagnosed(void **state)
{
    (void)state;
    static const struct {
        const char *output;
        bool compile_failed;
        const char *cause;
    } cases[] = {
        {"urllib.error.URLError: <urlopen error [Errno -3]>\n", false, "it tried to use the net"},
        {"cc1plus: fatal error: csrc/a.cpp: No such file or directory\nerror: x\n", true,
         "it compiles a file that its source does not hold"},
        {"ninja: error: '/wf/src/a.cu', needed by 'a.o', missing and no known rule\n", false,
         "it compiles a file"},
        {"a.c:1:10: fatal error: Python.h: No such file or directory\n", true, "the interpreter"},
        {"OSError: CUDA_HOME environment variable is not set.\n", false, "it needs a CUDA"},
        {"ModuleNotFoundError: No module named 'torch'\n", false, "it imports torch"},
        {"ModuleNotFoundError: No module named 'yaml'\n", false, "it imports a module"},
        {"UserWarning: No module named 'numpy'\nValueError: bad\n  see above\n", false,
         "ValueError: bad"},
        {"first\n  last\n \n", false, "last"},
        {"", false, "before"},
        {"Could not resolve host\na.cu(1): error: x\nerror: nvcc failed\n", true, "before"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err = {.cause = "before"};
        diagnose(cases[i].output, cases[i].compile_failed, &err);
        if (!str_starts(err.cause, cases[i].cause))
            fail_msg("%s gave: %s", cases[i].output, err.cause);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(events_hold_whole_lines),
        cmocka_unit_test(endless_line_takes_bounded_memory),
        cmocka_unit_test(failures_are_diagnosed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
