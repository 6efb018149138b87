/*
 * Feeds the parsers with mutations of real input, and checks what must hold for any. It finds most
 * under the sanitizers. FARM_TEST_ROUNDS makes the run longer.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "lib/base/file.h"
#include "lib/base/path.h"
#include "lib/base/process.h"
#include "lib/base/str.h"
#include "lib/compile/nvcc_depfile.h"
#include "lib/compile/options.h"
#include "lib/compile/stage_files.h"
#include "lib/compile/trace.h"
#include "lib/compile/words.h"

static const char DRYRUN[] =
    "#$ CICC_PATH=/cuda/nvvm/bin\n"
    "#$ gcc -D__CUDA_ARCH__=800 -E \"k.cu\" -o \".wheelfarm/k.ii\" \n"
    "#$ -- Filter Dependencies -- > k.d\n"
    "#$ cudafe++ --gen_c_file_name .wheelfarm/k.cpp --stub_file_name k.c"
    " --module_id_file_name .wheelfarm/k.id .wheelfarm/k.ii\n"
    "#$ \"$CICC_PATH/cicc\" -arch compute_80 --module_id_file_name .wheelfarm/k.id"
    " --stub_file_name .wheelfarm/k.c .wheelfarm/k.ii -o .wheelfarm/k.ptx\n"
    "#$ ptxas -arch=sm_80 .wheelfarm/k.ptx -o .wheelfarm/k.cubin\n"
    "#$ gcc -c .wheelfarm/k.cpp -o .wheelfarm/.result\n";
static const char QUOTED[] = "-c 'a b' \"-DS=\\\"x y\\\"\" a\\ b\t''  -Ié x\\\\";
static const char MARKERS[] = "# 0 \"k.cu\"\n# 0 \"<built-in>\"\n# 1 \"a b.h\" 1\nint x;\n"
                              "# 1 \"/usr/s.h\" 1 3 4\n# 2 \"k.cu\" 2\n#pragma once\n";
static const char RECORD[] = "observed 1 twins\0d/a\0\0\0s/a/b\0c\0\0n/x\0\0\0f/a/c\0"
                             "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855/0\0"
                             "1 5 1";

static unsigned short seed[3];
static unsigned long rounds;
static char *folder;
static struct view view;

static size_t below(size_t limit)
{
    return (size_t)nrand48(seed) % limit;
}

static void mutate(const char *text, size_t length, struct strbuf *out)
{
    static const char special[] = "\"'\\ \t\r\n#$=-@/,<>*13\xff";
    strbuf_add(out, text, length);
    for (size_t edits = 1 + below(4); edits-- && out->length;) {
        AUTO(strbuf) next = {0};
        size_t at = below(out->length), from = below(length), kind = below(5);
        strbuf_add(&next, out->data, at);
        if (kind <= 1)
            strbuf_add_char(&next, special[below(sizeof(special))]);
        if (kind == 2)
            strbuf_add(&next, text + from, below(length - from) % 80);
        at += kind == 0 ? 1 : kind == 3 ? below(out->length - at) % 60 : 0;
        strbuf_add(&next, out->data + at, kind == 4 && below(4) == 0 ? 0 : out->length - at);
        strbuf_set_length(out, 0);
        strbuf_add(out, strbuf_str(&next), next.length);
    }
}

static void assert_same_words(const struct strvec *a, const struct strvec *b)
{
    assert_int_equal(a->count, b->count);
    for (size_t i = 0; i < a->count; i++)
        assert_string_equal(a->items[i], b->items[i]);
}

static void draw_words(const struct option *table, struct strvec *words)
{
    static const char *const others[] = {"-c",  "-c", "a.c", "k.cu",     "a.o", "-o",
                                         "-MD", "",   "-",   "=",        "c++", "cu",
                                         "@",   "f",  "@f",  "/dev/null"};
    size_t rows = 1;
    while (table[rows].name)
        rows++;
    for (size_t count = below(7); count--;) {
        const char *other = others[below(COUNT_OF(others))];
        size_t kind = below(8);
        strvec_pushf(words, "%s%s%s", kind < 3 ? table[below(rows)].name : "", kind ? "" : "=",
                     kind == 2 ? "" : other);
    }
}

static void command_lines_and_their_files(void **state)
{
    (void)state;
    AUTO_FREE char *path = path_join(folder, "f");
    size_t split = 0;
    for (unsigned long round = 0; round < rounds; round++) {
        bool nvcc = below(2);
        AUTO(strvec) inner = {0};
        AUTO(strvec) words = {0};
        AUTO(strvec) env = {0};
        struct error err;
        draw_words(nvcc ? NVCC_OPTIONS : GCC_OPTIONS, &inner);
        AUTO_FREE char *text = strvec_join(&inner, " ");
        if (round % 16 == 0)
            assert_true(file_write(path, text, strlen(text), 0644, &err));
        env_set(&env, "NVCC_APPEND_FLAGS", below(8) ? NULL : text);
        strvec_push(&words, nvcc ? "nvcc" : "g++");
        draw_words(nvcc ? NVCC_OPTIONS : GCC_OPTIONS, &words);

        AUTO(command) command = {0};
        command_parse(&command, &words, &env, folder, &view);
        assert_non_null(command_subject(&command));
        if (command.route == ROUTE_PASS)
            assert_non_null(command.reason);
        if (command.route != ROUTE_STEPS)
            continue;
        split++;
        assert_int_equal(command.purpose, PURPOSE_COMPILE);
        assert_int_equal(command.inputs.count, 1);
        assert_true(command.output && command.output[0]);
        assert_true(!command.depfile || command.dep_words.count);

        /* The words that go into the key mean what the call meant. */
        AUTO(command) again = {0};
        command_parse(&again, &command.words, &(struct strvec){0}, folder, &view);
        assert_same_words(&again.core, &command.core);
        assert_string_equal(again.output, command.output);
        assert_true(str_equal(again.depfile, command.depfile));
    }
    assert_true(split > 0);
}

static void response_files_survive_escaping(void **state)
{
    (void)state;
    for (unsigned long round = 0; round < rounds; round++) {
        AUTO(strbuf) text = {0};
        AUTO(strbuf) escaped = {0};
        AUTO(strvec) words = {0};
        AUTO(strvec) again = {0};
        mutate(QUOTED, strlen(QUOTED), &text);
        words_from_response_file(strbuf_str(&text), &words);
        for (size_t i = 0; i < words.count; i++) {
            strbuf_add_str(&escaped, "\r\n''");
            for (const char *c = words.items[i]; *c; c++)
                strbuf_addf(&escaped, "\\%c", *c);
        }
        words_from_response_file(strbuf_str(&escaped), &again);
        assert_same_words(&words, &again);
    }
}

static void shell_words_are_those_of_sh(void **state)
{
    (void)state;
    AUTO(strvec) continued = {0};
    assert_false(words_from_shell("a \\\n b", &continued));
    size_t understood = 0;
    for (unsigned long round = 0; round < rounds / 40; round++) {
        AUTO(strbuf) text = {0};
        AUTO(strvec) words = {0};
        mutate(QUOTED, strlen(QUOTED), &text);
        if (!words_from_shell(strbuf_str(&text), &words))
            continue;
        understood++;
        AUTO(strbuf) ours = {0};
        strbuf_add(&ours, "", 1);
        for (size_t i = 0; i < words.count; i++)
            strbuf_add(&ours, words.items[i], strlen(words.items[i]) + 1);

        AUTO(process) sh = {.cwd = folder};
        struct error err;
        STRVEC_PUSH(&sh.argv, "/bin/sh", "-c");
        strvec_pushf(&sh.argv, "printf '%%s\\0' '' %s", strbuf_str(&text));
        assert_true(process_run(&sh, &err));
        assert_int_equal(sh.out.length, ours.length);
        assert_memory_equal(sh.out.data, ours.data, ours.length);
    }
    assert_true(understood > 0);
}

static void dry_runs_give_graphs_within_the_keep_folder(void **state)
{
    (void)state;
    size_t planned = 0;
    for (unsigned long round = 0; round < rounds; round++) {
        AUTO(strbuf) text = {0};
        AUTO(dryrun) dryrun = {0};
        AUTO(stage_files) files = {0};
        mutate(DRYRUN, strlen(DRYRUN), &text);
        if (!dryrun_parse(&dryrun, strbuf_str(&text)) ||
            !stage_files_find(&files, &dryrun, below(2)))
            continue;
        planned++;
        for (size_t i = 0; i < files.count; i++) {
            const struct stage_io *io = &files.stages[i];
            for (size_t n = 0; n < io->input_count; n++) {
                assert_true(io->inputs[n].maker < i);
                assert_true(strvec_contains(&files.stages[io->inputs[n].maker].outputs,
                                            io->inputs[n].path));
            }
            for (size_t n = 0; n < io->outputs.count; n++) {
                AUTO_FREE char *dir = path_dir(io->outputs.items[n]);
                assert_string_equal(dir, KEEP_DIR);
            }
        }
    }
    assert_true(planned > 0);
}

static void depfiles_name_only_what_the_text_does(void **state)
{
    (void)state;
    for (unsigned long round = 0; round < rounds; round++) {
        AUTO(strbuf) text = {0};
        AUTO(strbuf) written = {0};
        AUTO(nvcc_depfile) depfile = {0};
        AUTO(command) command = {.dep_system = below(2), .dep_phony = below(2)};
        strvec_push(&command.dep_words, "k.o");
        strvec_push(&command.inputs, "k.cu");
        mutate(MARKERS, strlen(MARKERS), &text);
        if (!nvcc_depfile_scan(&depfile, &command, &text))
            continue;
        nvcc_depfile_write(&depfile, &command, &written);
        assert_true(str_starts(written.data, "k.o : k.cu"));
        for (char **name = depfile.files.items + 1; *name; name++) {
            assert_non_null(memmem(text.data, text.length, *name, strlen(*name)));
            assert_null(strpbrk(*name, "\n\\"));
        }
    }
}

static void stored_findings_decode_to_a_fixed_point(void **state)
{
    (void)state;
    size_t decoded = 0;
    for (unsigned long round = 0; round < rounds; round++) {
        AUTO(strbuf) bytes = {0};
        AUTO(strbuf) once = {0};
        AUTO(strbuf) twice = {0};
        AUTO(observed) first = {0};
        AUTO(observed) second = {0};
        struct error err;
        mutate(RECORD, sizeof(RECORD), &bytes);
        if (!observed_decode(&bytes, &first, &err))
            continue;
        decoded++;
        observed_encode(&first, &once);
        assert_true(observed_decode(&once, &second, &err));
        observed_encode(&second, &twice);
        assert_int_equal(once.length, twice.length);
        assert_memory_equal(once.data, twice.data, once.length);
    }
    assert_true(decoded > 0);
}

int main(void)
{
    struct error err;
    rounds = strtoul(getenv("FARM_TEST_ROUNDS") ?: "20000", NULL, 10);
    AUTO_TEMP_DIR char *scratch = folder = dir_make_temp(getenv("TMPDIR") ?: "/tmp", "fuzz-", &err);
    AUTO_FREE char *memo_path = folder ? path_join(folder, "memo") : NULL;
    AUTO_PTR(memo) memo = view.memo = folder ? memo_open(memo_path, &err) : NULL;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(command_lines_and_their_files),
        cmocka_unit_test(response_files_survive_escaping),
        cmocka_unit_test(shell_words_are_those_of_sh),
        cmocka_unit_test(dry_runs_give_graphs_within_the_keep_folder),
        cmocka_unit_test(depfiles_name_only_what_the_text_does),
        cmocka_unit_test(stored_findings_decode_to_a_fixed_point),
    };
    return memo ? cmocka_run_group_tests(tests, NULL, NULL) : 1;
}
