/* What the farm takes out of a compile: its debug options, and the data of fatbinary's C file. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "lib/base/mem.h"
#include "lib/base/str.h"
#include "lib/compile/debug_options.h"
#include "lib/compile/fatbin_source.h"

static void only_plain_debug_options_go(void **state)
{
    (void)state;
    static const struct {
        const char *given, *kept; /* NULL: it stays as it is */
    } cases[] = {
        {"cc -g -O2 -g3 -c a.c", "cc -O2 -c a.c"},
        {"cc -ggdb1 -gdwarf-4 -g0 -fdebug-prefix-map=a=b -c a.c",
         "cc -g0 -fdebug-prefix-map=a=b -c a.c"},
        {"cc -g -Idebug -Xlinker -g -c a.c -o -g", "cc -Idebug -Xlinker -g -c a.c -o -g"},
        {"cc -O2 -c a.c", NULL},
        {"cc -g -gbtf -c a.c", NULL},
        {"cc -g -gsplit-dwarf -c a.c", NULL},
        {"cc -g -fvar-tracking -c a.c", NULL},
        {"clang -g -fstandalone-debug -c a.c", NULL},
        {"cc -g -flto -c a.c", NULL},
        {"cc -g -S a.c", NULL},
        {"cc -g a.o -o a", NULL},
        {"nvcc -g -gencode arch=compute_80,code=sm_80 -lineinfo -c a.cu",
         "nvcc -gencode arch=compute_80,code=sm_80 -lineinfo -c a.cu"},
        {"nvcc --debug -Xcompiler -g -Xcompiler=-g1 -Xptxas -g -c a.cu", "nvcc -Xptxas -g -c a.cu"},
        {"nvcc -Xcompiler -g,-fPIC -c a.cu", NULL},
        {"nvcc -g -Xcompiler -fPIC,-gz -c a.cu", NULL},
        {"nvcc -g -G -c a.cu", NULL},
        {"nvcc -g -c a.cu -Xcompiler", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO(strvec) words = {0};
        AUTO(strvec) kept = {0};
        AUTO(command) command;
        strvec_split(&words, cases[i].given, " ");
        command_parse(&command, &words, &(struct strvec){0}, "/no/such/folder", &(struct view){0});
        AUTO_FREE char *line =
            debug_options_drop(&command, &words, &kept) ? strvec_join(&kept, " ") : NULL;
        if (!str_equal(line, cases[i].kept))
            fail_msg("%s: %s", cases[i].given, line ?: "as given");
    }
}

#define SOURCE(head, data, length) head "\nasm(\n" data "\"end\");\nint fatbinData[" length "];\n"
#define LINE(words) "\".quad " words "\\n\"\n"

static struct strbuf view_of(const char *text)
{
    return (struct strbuf){(char *)text, strlen(text)};
}

static void a_source_holds_only_its_own_bytes_in_the_same_frame(void **state)
{
    (void)state;
    struct strbuf frame = view_of(SOURCE("a", LINE("0x0"), "1"));
    struct strbuf fatbin = {"\1\2\0\0\0\0\0\0\3\0\0\0\0\0\0\0\0\0\0\0\0\0\0\xff", 24};
    static const char *const sources[] = {
        SOURCE("a", LINE("0x201, 0x3") LINE("0xff00000000000000"), "3"),
        SOURCE("b", LINE("0x201, 0x3") LINE("0xff00000000000000"), "3"),
        SOURCE("a", LINE("0x201, 0x3") LINE("0xff00000000000000"), "3") "more",
        SOURCE("a", LINE("0x201, 0x3") LINE("0xff00000000000000") "\"more\"", "3"),
        SOURCE("a", LINE("0x201, 0x3") LINE("0xff00000000000000"), "4"),
        SOURCE("a", LINE("0x201, 0x4") LINE("0xff00000000000000"), "3"),
        SOURCE("a", LINE("0x201, 0x3"), "2"),
        SOURCE("a", LINE("0x201, 3") LINE("0xff00000000000000"), "3"),
        "a\nasm(\n\".quad 0x201,",
        "",
    };
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        struct strbuf source = view_of(sources[i]);
        if (fatbin_source_holds(&source, &frame, &fatbin) != (i == 0))
            fail_msg("source %zu", i);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_plain_debug_options_go),
        cmocka_unit_test(a_source_holds_only_its_own_bytes_in_the_same_frame),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
