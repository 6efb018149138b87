/*
 * The options of gcc and clang. The families at the end stand for thousands; that is safe because a
 * step is traced, and one that reads or writes more than we foresaw runs again on the driver.
 */
#include "lib/compile/options.h"

#define VERBOSE "reports on its own run"
#define KEEPS "keeps intermediate files"
#define PROFILES "uses or makes profile data"
#define MODULES "uses modules"

const struct option GCC_OPTIONS[] = {
    {"-c", NULL, FORM_FLAG, ROLE_COMPILE, ".o"},
    {"-S", NULL, FORM_FLAG, ROLE_COMPILE, ".s"},
    {"-o", NULL, FORM_EITHER, ROLE_OUTPUT},
    {"-x", NULL, FORM_EITHER, ROLE_LANGUAGE},
    {"-MD", NULL, FORM_FLAG, ROLE_DEPS},
    {"-MMD", NULL, FORM_FLAG, ROLE_USER_DEPS},
    {"-MF", NULL, FORM_EITHER, ROLE_DEP_FILE},
    {"-MT", "-MQ", FORM_EITHER, ROLE_DEP_TARGET},
    {"-MP", NULL, FORM_FLAG, ROLE_DEP_PHONY},

    {"-E", "-fsyntax-only", FORM_FLAG, ROLE_QUERY},
    {"-M", "-MM", FORM_FLAG, ROLE_QUERY},
    {"-###", "--version", FORM_FLAG, ROLE_QUERY},
    {"-print-", "--print-", FORM_PREFIX, ROLE_QUERY},
    {"--help", "--target-help", FORM_PREFIX, ROLE_QUERY},
    {"-dumpversion", "-dumpfullversion", FORM_FLAG, ROLE_QUERY},
    {"-dumpmachine", "-dumpspecs", FORM_FLAG, ROLE_QUERY},

    {"-v", "--verbose", FORM_FLAG, ROLE_PASS, VERBOSE},
    {"-time", "-fmem-report", FORM_PREFIX, ROLE_PASS, VERBOSE},
    {"-ftime-", "-fstats", FORM_PREFIX, ROLE_PASS, VERBOSE},
    {"-save-temps", "--save-temps", FORM_PREFIX, ROLE_PASS, KEEPS},
    {"-fdump-", "-fopt-info", FORM_PREFIX, ROLE_PASS, KEEPS},
    {"-fprofile-", "-fauto-profile", FORM_PREFIX, ROLE_PASS, PROFILES},
    {"--coverage", "-coverage", FORM_FLAG, ROLE_PASS, PROFILES},
    {"-ftest-coverage", "-fbranch-probabilities", FORM_FLAG, ROLE_PASS, PROFILES},
    {"-fmodule", "-fprebuilt-module", FORM_PREFIX, ROLE_PASS, MODULES},
    {"-fplugin", "-fpass-plugin", FORM_PREFIX, ROLE_PASS, "loads a plugin"},

    {"-march=native", "-mcpu=native", FORM_PREFIX, ROLE_NATIVE_CPU},
    {"-mtune=native", NULL, FORM_FLAG, ROLE_NATIVE_CPU},

    /* These put the output's name into it, make files beside it, or bring tools of their own. */
    {"-gsplit-dwarf", "-flto", FORM_PREFIX, ROLE_WHOLE},
    {"-frecord-", "-grecord-command-line", FORM_PREFIX, ROLE_WHOLE},
    {"-fstack-usage", "-fcallgraph-info", FORM_PREFIX, ROLE_WHOLE},
    {"-fsave-optimization-record", "-fdeps-", FORM_PREFIX, ROLE_WHOLE},
    {"-fembed-bitcode", "-fdiagnostics-format", FORM_PREFIX, ROLE_WHOLE},
    {"-Wp,-D", "-Wp,-U", FORM_PREFIX, ROLE_PLAIN},
    {"-Wp,", "-Wa,-a", FORM_PREFIX, ROLE_WHOLE},
    {"-B", NULL, FORM_EITHER, ROLE_WHOLE},
    {"-specs", "--specs", FORM_NEXT, ROLE_WHOLE},
    {"-Xclang", "-Xpreprocessor", FORM_NEXT, ROLE_WHOLE},
    {"-Xassembler", "-mllvm", FORM_NEXT, ROLE_WHOLE},
    {"-include-pch", NULL, FORM_NEXT, ROLE_WHOLE},
    {"-target", "--target", FORM_NEXT, ROLE_WHOLE},
    {"--gcc-toolchain=", "-fno-integrated-as", FORM_PREFIX, ROLE_WHOLE},

    {"-D", "-U", FORM_EITHER, ROLE_PLAIN},
    {"-I", "-isystem", FORM_EITHER, ROLE_PLAIN},
    {"-iquote", "-idirafter", FORM_EITHER, ROLE_PLAIN},
    {"-include", "-imacros", FORM_EITHER, ROLE_PLAIN},
    {"-isysroot", NULL, FORM_EITHER, ROLE_PLAIN},
    {"--sysroot", "--param", FORM_NEXT, ROLE_PLAIN},
    {"-L", "-l", FORM_EITHER, ROLE_PLAIN},
    {"-Xlinker", "-z", FORM_NEXT, ROLE_PLAIN},
    {"-T", NULL, FORM_EITHER, ROLE_PLAIN},
    {"-u", "-e", FORM_NEXT, ROLE_PLAIN},
    {"-w", "-s", FORM_FLAG, ROLE_PLAIN},
    {"-r", "-rdynamic", FORM_FLAG, ROLE_PLAIN},
    {"-pthread", "-pipe", FORM_FLAG, ROLE_PLAIN},
    {"-pie", "-no-pie", FORM_FLAG, ROLE_PLAIN},
    {"-ansi", "-pg", FORM_FLAG, ROLE_PLAIN},
    {"-undef", "-trigraphs", FORM_FLAG, ROLE_PLAIN},
    {"-Qunused-arguments", "-no-canonical-prefixes", FORM_FLAG, ROLE_PLAIN},
    {"-nostartfiles", "-nodefaultlibs", FORM_FLAG, ROLE_PLAIN},
    {"-nostd", "-pedantic", FORM_PREFIX, ROLE_PLAIN},
    {"-shared", "-static", FORM_PREFIX, ROLE_PLAIN},
    {"-std=", "--std=", FORM_PREFIX, ROLE_PLAIN},
    {"-stdlib=", "-O", FORM_PREFIX, ROLE_PLAIN},
    {"-f", "-W", FORM_PREFIX, ROLE_PLAIN},
    {"-m", "-g", FORM_PREFIX, ROLE_PLAIN},
    {0},
};
