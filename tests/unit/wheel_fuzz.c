/*
 * Feeds the readers of fatbins and ELF files with seeded mutations of a real library. Any input
 * must give a result or the package's error; the sanitizers find the rest. FARM_TEST_ROUNDS makes
 * the run longer.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/mem.h"
#include "lib/base/path.h"
#include "lib/base/process.h"
#include "lib/base/str.h"
#include "lib/wheel/binary.h"
#include "lib/wheel/strip.h"

/* Two containers, with padding between: sm_80 and its PTX; then sm_90a, sm_100f and LTO code. */
#define ENTRY(kind, arch, flags) kind, 64, 8, 0, 0, 0, 0, arch, 0, 0, flags, 0, 0, 0, 0, 0, 1, 2
#define FATBIN                                                                                  \
    0xba55ed50, 0x100001, 144, 0, ENTRY(2, 80, 0), ENTRY(1, 80, 0), 0, 0, 0xba55ed50, 0x100001, \
        216, 0, ENTRY(2, 90, 0x100000), ENTRY(2, 100, 0x200000), ENTRY(8, 75, 0)
#define QUOTE(...) #__VA_ARGS__
#define TEXT_OF(...) QUOTE(__VA_ARGS__)

static const uint32_t fatbin[] = {FATBIN};

static uint64_t rounds(uint64_t usual)
{
    uint64_t count;
    return str_to_u64(getenv("FARM_TEST_ROUNDS") ?: "", &count) ? count : usual;
}

/* Mostly whole fields, set to the values that break bounds checks. */
static void mutate(struct strbuf *bytes)
{
    for (int edits = 1 + rand() % 4; edits-- && bytes->length > 16;) {
        const uint64_t values[] = {0,       1,          UINT64_MAX,   UINT64_MAX - 63,   INT64_MAX,
                                   1 << 30, 0x80000000, rand() % 300, bytes->length - 8, rand()};
        size_t width = (size_t)1 << rand() % 4;
        size_t at = rand() % (bytes->length - 8) / width * width;
        if (rand() % 30)
            memcpy(bytes->data + at, &values[rand() % COUNT_OF(values)], width);
        else
            strbuf_set_length(bytes, at);
    }
}

static bool read_fatbin(const struct strbuf *bytes, struct gpu_code *code, struct error *err)
{
    AUTO_CLOSE int fd = memfd_create("fatbin", MFD_CLOEXEC);
    assert_true(fd_write_all(fd, bytes->data, bytes->length, err));
    return fatbin_read(fd, 0, bytes->length, code, err);
}

static void knows_which_code_serves_which_gpu(void **state)
{
    (void)state;
    struct gpu_code code = {0};
    struct error err;
    assert_true(read_fatbin(&(struct strbuf){(char *)fatbin, sizeof(fatbin)}, &code, &err));
    AUTO(strvec) list = {0};
    gpu_code_list(&code, &list);
    AUTO_FREE char *text = strvec_join(&list, ";");
    assert_string_equal(text, "8.0+PTX;9.0a;10.0f");

    static const char *const served[] = {"8.0", "9.0", "9.0a", "10.0", "10.0f", "10.3"};
    static const char *const others[] = {"7.5", "8.0a", "8.6", "10.0a", "12.0", "4000.0"};
    for (size_t i = 0; i < COUNT_OF(served); i++) {
        assert_true(gpu_code_serves(&code, served[i], GPU_MACHINE_CODE));
        assert_false(gpu_code_serves(&code, others[i], GPU_MACHINE_CODE));
    }
}

static void reads_any_fatbin(void **state)
{
    (void)state;
    srand(1);
    uint64_t refused = 0, count = rounds(20000);
    for (uint64_t round = 0; round < count; round++) {
        AUTO(strbuf) bytes = {0};
        strbuf_add(&bytes, fatbin, sizeof(fatbin));
        mutate(&bytes);
        struct gpu_code code = {0};
        struct error err;
        if (!read_fatbin(&bytes, &code, &err)) {
            assert_int_equal(err.kind, ERROR_PACKAGE);
            refused++;
        }
    }
    assert_in_range(refused, count / 10, count - count / 10);
}

static void make_library(const char *path, struct strbuf *bytes)
{
    AUTO(strbuf) source = {0};
    strbuf_add_str(&source, "int puts(const char *); int lib(void) { return puts(\"\"); }"
                            "__attribute__((section(\".nv_fatbin\"))) const unsigned code[] = {");
    strbuf_add_str(&source, TEXT_OF(FATBIN) "};");
    AUTO(process) cc = {.input = &source};
    STRVEC_PUSH(&cc.argv, "cc", "-shared", "-fPIC", "-g1", "-nostartfiles", "-xc", "-", "-o", path,
                "-Wl,-soname,libx.so,-rpath,/build/lib,-z,max-page-size=16,-z,common-page-size=16");
    struct error err;
    if (!process_check(&cc, &err) || !file_read(path, 1 << 20, bytes, &err))
        fail_msg("%s: %s", err.message, err.cause);
}

/* All that an audit does with a binary. */
static bool read_and_edit(const char *path, const char *debug, struct error *err)
{
    AUTO(binary) binary = {0};
    AUTO(map) wanted = {0};
    AUTO(strvec) needed = {0};
    map_put(&wanted, "lib", NULL);
    bool stripped;
    return binary_read(path, &binary, err) && binary_provide(path, &wanted, &needed, err) &&
           strip_file(path, debug, &stripped, err) &&
           (!binary.runpath || binary_overwrite_runpath(path, &binary, "", err));
}

static void reads_and_edits_any_elf_file(void **state)
{
    (void)state;
    struct error err;
    AUTO_TEMP_DIR char *dir = dir_make_temp("/tmp", "farm-fuzz-", &err);
    AUTO_FREE char *path = path_join(dir, "libx.so");
    AUTO_FREE char *debug = path_join(dir, "debug");
    AUTO(strbuf) library = {0};
    make_library(path, &library);
    assert_true(read_and_edit(path, debug, &err));

    srand(1);
    uint64_t refused = 0, count = rounds(3000);
    for (uint64_t round = 0; round < count; round++) {
        AUTO(strbuf) bytes = {0};
        strbuf_add(&bytes, library.data, library.length);
        mutate(&bytes);
        unlink(debug);
        unlink(path);
        assert_true(file_write(path, bytes.data, bytes.length, 0600, &err));
        if (!read_and_edit(path, debug, &err)) {
            if (err.kind != ERROR_PACKAGE)
                fail_msg("round %d: %s", (int)round, err.message);
            refused++;
        }
        struct stat st;
        assert_int_equal(stat(path, &st), 0);
        assert_in_range(st.st_size, 0, 3 * library.length);
    }
    assert_in_range(refused, count / 10, count - count / 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(knows_which_code_serves_which_gpu),
        cmocka_unit_test(reads_any_fatbin),
        cmocka_unit_test(reads_and_edits_any_elf_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
