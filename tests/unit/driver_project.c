/* What is read from a project's own files: TOML and requirements. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "lib/base/mem.h"
#include "lib/base/str.h"
#include "lib/base/toml.h"
#include "lib/driver/lock.h"
#include "lib/driver/requirement.h"

static void toml_reads_every_form(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "{}"},
        {"[a]\nb = ['x', \"y\", # ]\n]\r\n", "{\"a\":{\"b\":[\"x\",\"y\"]}}"},
        {"a . \"b.c\" = {d.e = 'f', g = []}", "{\"a\":{\"b.c\":{\"d\":{\"e\":\"f\"},\"g\":[]}}}"},
        {"a = \"\"\"\n[b]\nc \\\n  d\"\"\"\"\"", "{\"a\":\"[b]\\nc d\\\"\\\"\"}"},
        {"a = '''\\n'b''''\nc = ''", "{\"a\":\"\\\\n'b'\",\"c\":\"\"}"},
        {"a = \"\\u00e9\\t\\\"#\"", "{\"a\":\"\u00e9\\t\\\"#\"}"},
        {"a = 1979-05-27 07:32:00Z # x\nb = [1, true]", "{\"a\":null,\"b\":[null,null]}"},
        {"[[a]]\nb = 'c'\n[[a]]\n[a.d]", "{\"a\":[{\"b\":\"c\"},{\"d\":{}}]}"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        AUTO_JSON *value = toml_parse(cases[i][0], &err);
        assert_non_null(value);
        AUTO_FREE char *text = json_canonical(value);
        assert_string_equal(text, cases[i][1]);
    }
}

static void toml_names_the_bad_line(void **state)
{
    (void)state;
    static const char *const cases[] = {
        "\n[a",          "\na = 'b\n'",    "\na =", "\na = ['b' 'c']",
        "\na = \"\\q\"", "a = 'b'\n[a.c]", "\n= 1", "\na = \"\\u12\""};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        assert_null(toml_parse(cases[i], &err));
        assert_string_equal(err.message, "bad TOML at line 2");
    }
}

static void toml_refuses_deep_nesting(void **state)
{
    (void)state;
    static const char *const cases[][2] = {{"a = ", "["}, {"a = ", "{a = "}, {"[", "a."}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO(strbuf) text = {0};
        strbuf_add_str(&text, cases[i][0]);
        for (int level = 0; level < 100000; level++)
            strbuf_add_str(&text, cases[i][1]);
        struct error err;
        assert_null(toml_parse(text.data, &err));
        assert_string_equal(err.message, "line 1 nests deeper than 64 levels");
    }
}

static void toml_survives_random_text(void **state)
{
    (void)state;
    static const char *const pieces[] = {"a", " = ", "[",      "]",  "{", "}", ",",  ".",
                                         "'", "\"",  "\"\"\"", "\\", "u", "#", "\n", "1"};
    unsigned seed = 1;
    for (int round = 0; round < 20000; round++) {
        AUTO(strbuf) text = {0};
        for (int i = rand_r(&seed) % 12; i >= 0; i--)
            strbuf_add_str(&text, pieces[rand_r(&seed) % COUNT_OF(pieces)]);
        AUTO_FREE char *exact = xstrdup(text.data); /* so that ASan sees a read past the end */
        struct error err = {0};
        AUTO_JSON *value = toml_parse(exact, &err);
        assert_true(value ? json_is_object(value) : err.kind == ERROR_INVALID);
    }
}

static void requirements_stay_requirements(void **state)
{
    (void)state;
    static const char *const good[] = {"torch",
                                       " Torch >= 2.4, <3",
                                       "a[b,c]==1.0+cu130",
                                       "a (>=1)",
                                       "a; platform_machine == 'x86-64'",
                                       "a @ https://example.org/a-1-py3-none-any.whl#sha256=0"};
    static const char *const bad[] = {"",
                                      "-r x",
                                      "./a",
                                      "a/b",
                                      "a-1.tar.gz",
                                      "a\n--index-url x",
                                      "a --hash=x",
                                      "a @ file:///a.whl",
                                      "a @ git+https://example.org/a",
                                      "https://example.org/a.whl",
                                      "a @ https://${X}/a.whl"};
    struct error err;
    for (size_t i = 0; i < COUNT_OF(good); i++)
        assert_true(requirement_check(good[i], &err));
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(requirement_check(bad[i], &err));
}

static void names_are_normalized(void **state)
{
    (void)state;
    AUTO(strvec) list = {0};
    STRVEC_PUSH(&list, "torchvision", "Scikit_Build.core>=0.9");
    assert_true(requirements_name(&list, "scikit-build-core"));
    assert_false(requirements_name(&list, "torch"));
}

static void cuda_is_guessed_from_torchs_runtime(void **state)
{
    (void)state;
    AUTO_FREE char *cuda = lock_guess_cuda("nvidia-cuda-runtime-cu12==12.8.90 \\\n"
                                           "    --hash=sha256:00\ntorch==2.8.0 \\\n");
    assert_string_equal(cuda, "12.8");
    assert_null(lock_guess_cuda("nvidia-cuda-runtime==13.0.96\n"));
    assert_null(lock_guess_cuda("torch==2.8.0+cpu\n"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(toml_reads_every_form),
        cmocka_unit_test(toml_names_the_bad_line),
        cmocka_unit_test(toml_refuses_deep_nesting),
        cmocka_unit_test(toml_survives_random_text),
        cmocka_unit_test(requirements_stay_requirements),
        cmocka_unit_test(names_are_normalized),
        cmocka_unit_test(cuda_is_guessed_from_torchs_runtime),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
