#include "lib/recipe/reach.h"

#include <ctype.h>

#include "lib/base/mem.h"
#include "lib/base/path.h"
#include "lib/base/str.h"
#include "lib/recipe/git.h"

/* As git's pathspecs. Documents are not among them: their links need not work in a build. */
static const char *const read_by_builds[] = {"setup.py",
                                             "setup.cfg",
                                             "pyproject.toml",
                                             "MANIFEST.in",
                                             "*CMakeLists.txt",
                                             "*.cmake",
                                             "*meson.build",
                                             "*Cargo.toml",
                                             "Makefile",
                                             "*.[ch]",
                                             "*.cc",
                                             "*.[ch]pp",
                                             "*.[ch]xx",
                                             "*.cu",
                                             "*.cuh",
                                             "*.pyx",
                                             NULL};

/* How a setup.py climbs from its __file__ without writing "..". */
static const char *const climbs[] = {".parent.parent", ".parents[1]", "pardir", "dirname(dirname(",
                                     "dirname(os.path.dirname("};

/* git says nothing if it only finds nothing. */
static bool grep(const struct git *git, const struct strvec *words, struct strbuf *out,
                 struct error *err)
{
    AUTO(strvec) args = {0};
    STRVEC_PUSH(&args, "grep", "-z", "-I", "-F", "--untracked", "--no-recurse-submodules",
                "--no-color", "--no-line-number", "--no-column", "--no-full-name");
    strvec_extend(&args, words);
    return git_run(git, (const char *const *)args.items, out, err) ||
           str_equal(err->message, GIT_SILENT);
}

/* The path that starts with the ".." at `dots`; NULL if that is an ellipsis, a range or prose. */
static char *path_at(const char *line, const char *dots)
{
    char before = (char)(dots > line ? dots[-1] : ' ');
    bool is_path = dots[2] == '/' || (dots[2] != '.' && strchr("/\"'", before));
    size_t length = 0;
    while (isalnum((unsigned char)dots[length]) || (dots[length] && strchr("./_-+", dots[length])))
        length++;
    return is_path && before != '.' ? xstrndup(dots, length) : NULL;
}

static bool line_reaches(const char *dir, const char *checkout, const char *file, const char *line)
{
    AUTO_FREE char *folder = path_dir(file);
    for (const char *dots = line; (dots = strstr(dots, "..")); dots += 2) {
        AUTO_FREE char *relative = path_at(line, dots);
        if (!relative)
            continue;
        dots += strlen(relative) - 2;
        AUTO_FREE char *path = path_join(folder, relative);
        AUTO_FREE char *real = realpath(path, NULL);
        if (real && path_within(real, checkout) && !path_within(real, dir))
            return true;
    }
    return false;
}

static bool find_by_paths(const struct git *git, const char *checkout, char **file,
                          struct error *err)
{
    AUTO(strvec) words = {0};
    AUTO(strbuf) out = {0};
    STRVEC_PUSH(&words, "-e", "..", "--");
    strvec_push_array(&words, read_by_builds);
    if (!grep(git, &words, &out, err))
        return false;
    for (size_t at = 0; !*file && at < out.length;) { /* NAME, a NUL, and a line */
        const char *name = out.data + at, *start = name + strlen(name) + 1;
        const char *end = memchr(start, '\n', out.length - (size_t)(start - out.data));
        if (!end)
            break;
        AUTO_FREE char *line = xstrndup(start, (size_t)(end - start));
        AUTO_FREE char *real = path_join(git->dir, name);
        if (line_reaches(git->dir, checkout, real, line))
            *file = MOVE(real);
        at = (size_t)(end + 1 - out.data);
    }
    return true;
}

bool reach_find(const char *dir, const char *checkout, struct cancel *cancel, char **file,
                struct error *err)
{
    *file = NULL;
    struct git git = {GIT_READ, dir, cancel};
    AUTO(strvec) words = {0};
    AUTO(strbuf) out = {0};
    STRVEC_PUSH(&words, "-e", "__file__", "--and", "(");
    for (size_t i = 0; i < COUNT_OF(climbs); i++)
        STRVEC_PUSH(&words, "-e", climbs[i]);
    STRVEC_PUSH(&words, ")", "--", "setup.py");
    if (!grep(&git, &words, &out, err))
        return false;
    *file = out.length ? path_join(dir, "setup.py") : NULL;
    return *file || find_by_paths(&git, checkout, file, err);
}
