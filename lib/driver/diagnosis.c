#include "lib/driver/diagnosis.h"

#include <regex.h>

#include "lib/base/mem.h"
#include "lib/base/str.h"
#include "lib/base/strvec.h"

enum {
    MAX_LINE = 400 /* longer ones are commands, not messages */
};

#define SOURCE_FILE "[^ ':]+\\.(c|cc|cpp|cxx|cu)"
#define SOURCE_HINT "build another release, or give the full source with --source"

/* The first row that matches a line wins. Its cause is followed by that line. */
static const struct diagnosis {
    const char *pattern;
    bool of_compile;
    const char *cause, *hint;
} diagnoses[] = {
    {"fatal error: Python\\.h: No such file", true, "the interpreter has no C headers",
     "install its development package (python3-dev), or choose another with --python"},
    {"(error|fatal +): " SOURCE_FILE ": No such file", true,
     "it compiles a file that its source does not hold", SOURCE_HINT},
    {"'" SOURCE_FILE "', needed by .* missing|^ *Cannot find source file", false,
     "it compiles a file that its source does not hold", SOURCE_HINT},
    {"Unsupported gpu architecture|Unknown CUDA arch", true,
     "it asks for an architecture that this CUDA or torch does not know",
     "change --arch or --cuda, or patch the package's own list"},
    {"unsupported (GNU|clang) version", true, "the C++ compiler is too new for this CUDA",
     "put an older one first on the worker's PATH, choose a newer --cuda, or use the gcc 12 of "
     "--manylinux 2_28"},
    {"Temporary failure in name resolution|Name or service not known|Network is unreachable|"
     "Could not resolve host|Couldn't resolve host|urlopen error",
     false, "it tried to use the network, which builds do not have",
     "many packages have a variable that forces a build from source: set it in the recipe's `env`, "
     "or put what it downloads into the source"},
    {"CUDA_HOME environment variable is not set|No CMAKE_CUDA_COMPILER|Failed to find nvcc|"
     "No such file or directory: '[^']*nvcc'|nvcc: (command )?not found",
     false, "it needs a CUDA toolkit, and found none",
     "install one and point CUDA_HOME at it; a package that uses torch needs a CUDA build of it"},
    {"^[A-Za-z.]*Error: (Found no NVIDIA driver|No CUDA GPUs are available)", false,
     "it asks for a GPU, which builds do not have",
     "many packages take their architectures from a variable: set it in the recipe's `env`"},
    {"^ModuleNotFoundError: No module named 'torch'", false,
     "it imports torch without requiring it", "choose one with --torch, or use --like"},
    {"^ModuleNotFoundError: ", false, "it imports a module that its build environment lacks",
     "add it to the recipe's `requires`, or install it for --like; --refresh asks the backend for "
     "its requirements again"},
    {"setuptools-scm was unable to detect version", false, "it takes its version from git",
     "build a git checkout or an sdist, or set SETUPTOOLS_SCM_PRETEND_VERSION in the recipe's "
     "`env`"},
    {"No space left on device|Disk quota exceeded|^farm-trace: error: cannot write the trace", true,
     "the worker's disk is full", "free some space, or move FARM_HOME to a larger disk"},
};

static const char *last_match(const struct strvec *lines, const char *pattern)
{
    regex_t regex;
    if (regcomp(&regex, pattern, REG_EXTENDED | REG_NOSUB) != 0)
        abort();
    const char *found = NULL;
    for (size_t i = lines->count; i-- > 0 && !found;)
        if (strlen(lines->items[i]) <= MAX_LINE && !regexec(&regex, lines->items[i], 0, NULL, 0))
            found = lines->items[i];
    regfree(&regex);
    return found ? found + strspn(found, " \t") : NULL;
}

void diagnose(const char *output, bool compile_failed, struct error *err)
{
    AUTO(strvec) lines = {0};
    strvec_split(&lines, output, "\r\n");
    for (size_t i = 0; i < COUNT_OF(diagnoses); i++) {
        const struct diagnosis *known = &diagnoses[i];
        const char *line =
            known->of_compile || !compile_failed ? last_match(&lines, known->pattern) : NULL;
        if (line) {
            error_cause(err, "%s (%s)", known->cause, line);
            error_hint(err, "%s", known->hint);
            return;
        }
    }
    if (compile_failed)
        return;
    const char *line =
        last_match(&lines, "^(error|ERROR|[A-Za-z_.]*(Error|Exception)):|^CMake Error");
    if (line || (line = last_match(&lines, "[^ \t]")))
        error_cause(err, "%s", line);
}
