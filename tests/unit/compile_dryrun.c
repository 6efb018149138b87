/* From the text of nvcc's dry run to the files that pass between its stages. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "lib/base/mem.h"
#include "lib/base/str.h"
#include "lib/compile/stage_files.h"

#define OPENING                                                                               \
    "nvcc warning : mind\n"                                                                   \
    "#$ CICC_PATH=/cuda/nvvm/bin\n"                                                           \
    "#$ gcc -E \"k.cu\" -o \".wheelfarm/k.cpp4.ii\" \n"                                       \
    "#$ cudafe++ --orig_src_path_name /src/k.cu --gen_c_file_name .wheelfarm/k.cpp"           \
    " --stub_file_name k.stub.c --module_id_file_name .wheelfarm/k.id .wheelfarm/k.cpp4.ii\n" \
    "#$ gcc -D__CUDA_ARCH__=800 -E k.cu -o .wheelfarm/k.cpp1.ii\n"                            \
    "#$ \"$CICC_PATH/cicc\" -arch compute_80 --include_file_name k.fatbin.c"                  \
    " --module_id_file_name .wheelfarm/k.id --stub_file_name .wheelfarm/k.stub.c"             \
    " --gen_device_file_name .wheelfarm/k.gpu .wheelfarm/k.cpp1.ii -o .wheelfarm/k.ptx\n"
#define PTXAS "#$ ptxas -arch=sm_80 .wheelfarm/k.ptx -o .wheelfarm/k.cubin\n"
#define CLOSING                                              \
    "#$ fatbinary --image3=kind=elf,file=.wheelfarm/k.cubin" \
    " --embedded-fatbin=.wheelfarm/k.fatbin.c\n"             \
    "#$ gcc -c -x c++ .wheelfarm/k.cpp -o .wheelfarm/.result\n"

/* "TOOL ARCH<MAKERS", for each stage. */
static char *describe(bool guess)
{
    AUTO(dryrun) dryrun = {0};
    AUTO(stage_files) files = {0};
    assert_true(dryrun_parse(&dryrun, OPENING PTXAS CLOSING));
    assert_string_equal(strbuf_str(&dryrun.messages), "nvcc warning : mind\n");
    assert_string_equal(dryrun.stages[3].words.items[0], "/cuda/nvvm/bin/cicc");
    assert_true(stage_files_find(&files, &dryrun, guess));
    assert_int_equal(files.stages[3].guesses_id, guess);
    assert_false(strvec_contains(&files.stages[3].outputs, ".wheelfarm/k.gpu"));

    struct strbuf text = {0};
    for (size_t i = 0; i < files.count; i++) {
        strbuf_addf(&text, "%s %s<", stage_tool(&dryrun.stages[i]), dryrun.stages[i].arch ?: "");
        for (size_t j = 0; j < files.stages[i].input_count; j++)
            strbuf_addf(&text, "%zu", files.stages[i].inputs[j].maker);
        strbuf_add_char(&text, ',');
    }
    return strbuf_detach(&text);
}

static void cicc_waits_for_cudafe_unless_it_guesses(void **state)
{
    (void)state;
    AUTO_FREE char *guessing = describe(true);
    AUTO_FREE char *waiting = describe(false);
    assert_string_equal(guessing, "preprocess <,cudafe++ <0,preprocess compute_80<,"
                                  "cicc compute_80<2,ptxas sm_80<3,fatbinary <4,host <351,");
    assert_non_null(strstr(waiting, "cicc compute_80<12,"));
}

static void a_plan_that_we_do_not_know_is_refused(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "",
        OPENING PTXAS,
        OPENING "#$ tileiras .wheelfarm/k.ptx -o .wheelfarm/k.cubin\n" CLOSING,
        OPENING "#$ ptxas .wheelfarm/k.ptx -o .wheelfarm/k.cubin > log\n" CLOSING,
        OPENING "#$ ptxas --knobs /etc/knobs .wheelfarm/k.ptx -o .wheelfarm/k.cubin\n" CLOSING,
        OPENING "#$ LATE=1\n" PTXAS CLOSING,
        OPENING "a stray line\n" PTXAS CLOSING,
        OPENING PTXAS CLOSING PTXAS,
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        AUTO(dryrun) dryrun = {0};
        AUTO(stage_files) files = {0};
        if (dryrun_parse(&dryrun, texts[i]) && stage_files_find(&files, &dryrun, true))
            fail_msg("text %zu was taken", i);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cicc_waits_for_cudafe_unless_it_guesses),
        cmocka_unit_test(a_plan_that_we_do_not_know_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
