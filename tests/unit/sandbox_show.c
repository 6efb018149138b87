/* A symlink that is put into a folder which a sandbox shows read-only. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "lib/base/file.h"
#include "lib/base/mem.h"
#include "lib/base/path.h"
#include "lib/base/str.h"
#include "lib/sandbox/show.h"

static bool shows(const struct sandbox *sandbox, const char *dir, const char *name)
{
    AUTO_FREE char *real = path_join(dir, name);
    AUTO_FREE char *seen = path_join("/seen", name);
    return sandbox_shows(sandbox, real, seen);
}

static void a_link_replaces_one_entry_and_uncovers_none(void **state)
{
    (void)state;
    static const char *const names[] = {"pyvenv.cfg", "kept", "replaced", "secrets"};
    struct error err;
    AUTO_TEMP_DIR char *dir = dir_make_temp("/tmp", "show", &err);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        AUTO_FREE char *path = path_join(dir, names[i]);
        assert_true(file_write(path, "", 0, 0644, &err));
    }
    AUTO(sandbox) sandbox = {0};
    show_prefix(&sandbox, dir, "/seen");
    assert_true(shows(&sandbox, dir, "replaced"));

    show_link(&sandbox, "kept", "/seen/replaced");
    show_link(&sandbox, "kept", "/seen/new");
    assert_true(shows(&sandbox, dir, "kept"));
    assert_false(shows(&sandbox, dir, "replaced"));
    assert_false(shows(&sandbox, dir, "secrets"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_link_replaces_one_entry_and_uncovers_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
