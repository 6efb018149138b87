/* The TOML reader. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "lib/base/mem.h"
#include "lib/base/str.h"
#include "lib/base/strbuf.h"
#include "lib/base/toml.h"

static void reads_every_form(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "{}"},
        {"[a]\nb = ['x', \"y\", # ]\n]\r\n", "{\"a\":{\"b\":[\"x\",\"y\"]}}"},
        {"a . \"b.c\" = {d.e = 'f', g = []}", "{\"a\":{\"b.c\":{\"d\":{\"e\":\"f\"},\"g\":[]}}}"},
        {"a = \"\"\"\n[b]\nc \\\n  d\"\"\"\"\"", "{\"a\":\"[b]\\nc d\\\"\\\"\"}"},
        {"a = '''\\n'b''''\nc = ''", "{\"a\":\"\\\\n'b'\",\"c\":\"\"}"},
        {"a = \"\\u00e9\\t\\\"#\"", "{\"a\":\"\u00e9\\t\\\"#\"}"},
        {"a = 1979-05-27 07:32:00Z # x\nb = [1, true]", "{\"a\":null,\"b\":[1,true]}"},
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

static void names_the_bad_line(void **state)
{
    (void)state;
    static const char *const cases[] = {
        "\n[a",           "\na = 'b\n'", "\na =",      "\na = ['b' 'c']", "\na = \"\\q\"",
        "a = 'b'\n[a.c]", "\n= 1",       "\na = True", "\na = \"\\u12\""};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        assert_null(toml_parse(cases[i], &err));
        assert_string_equal(err.message, "bad TOML at line 2");
    }
}

static void refuses_deep_nesting(void **state)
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

static void survives_random_text(void **state)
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_every_form),
        cmocka_unit_test(names_the_bad_line),
        cmocka_unit_test(refuses_deep_nesting),
        cmocka_unit_test(survives_random_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
