#include "lib/base/mem.h"
#include "lib/base/str.h"
#include "lib/wheel/library.h"
#include "lib/wheel/stable_abi.h"
#include "lib/wheel/steps.h"

enum {
    OLDEST_GLIBC = 17, /* the first for aarch64, and older than any that torch runs on */
    NEWEST_GLIBC = 999,
    RELR_GLIBC = 36,
};

/* The newest C++ and gcc run-time symbols that every distribution with glibc 2.N has. */
static const struct generation {
    int glibc, glibcxx, cxxabi, gcc;
} GENERATIONS[] = {
    {17, 19, 7, 4},   {24, 22, 10, 4},  {27, 24, 11, 7},  {31, 28, 12, 7},
    {34, 29, 13, 11}, {35, 30, 13, 12}, {39, 33, 15, 14}, {42, 34, 15, 15},
};

static long number_after(const char *text, const char *prefix)
{
    const char *digits = str_after(text, prefix);
    long number = digits ? strtol(digits, NULL, 10) : 0;
    return number < NEWEST_GLIBC ? number : NEWEST_GLIBC;
}

static int glibc_for(const char *version)
{
    if (str_equal(version, "GLIBC_ABI_DT_RELR"))
        return RELR_GLIBC;
    if (str_starts(version, "GLIBC_2."))
        return (int)number_after(version, "GLIBC_2.");
    for (size_t i = 0; i < COUNT_OF(GENERATIONS); i++)
        if (number_after(version, "GLIBCXX_3.4.") <= GENERATIONS[i].glibcxx &&
            number_after(version, "CXXABI_1.3.") <= GENERATIONS[i].cxxabi &&
            number_after(version, "GCC_") <= GENERATIONS[i].gcc)
            return GENERATIONS[i].glibc;
    return GENERATIONS[COUNT_OF(GENERATIONS) - 1].glibc + 1;
}

static bool find_glibc(struct audit *audit, struct error *err)
{
    const char *asked = audit->options->manylinux;
    int limit = asked ? (int)number_after(asked, "2_") : NEWEST_GLIBC;
    audit->glibc = asked ? limit : OLDEST_GLIBC;
    for (size_t i = 0; i < audit->count; i++) {
        struct native *native = audit->natives[i];
        native->glibc = OLDEST_GLIBC;
        for (size_t j = 0; j < native->binary.versions.count; j++) {
            const char *version = native->binary.versions.items[j];
            int glibc = glibc_for(version);
            if (glibc > limit) {
                error_set(err, ERROR_PACKAGE, "%s needs %.80s, which manylinux_%s does not have",
                          native->name, version, asked);
                return error_hint(err, "it is prebuilt, or the package chose a compiler of its "
                                       "own; otherwise build without --manylinux");
            }
            native->glibc = glibc > native->glibc ? glibc : native->glibc;
        }
        audit->glibc = native->glibc > audit->glibc ? native->glibc : audit->glibc;
    }
    return true;
}

static char *platform_tag(struct audit *audit, struct error *err)
{
    const struct native *opaque = NULL;
    for (size_t i = 0; i < audit->count; i++)
        opaque = audit->natives[i]->binary.opaque ? audit->natives[i] : opaque;
    if (!opaque && !audit->strangers.count)
        return str_format("manylinux_2_%d_%s", audit->glibc, audit->cpu);

    AUTO_FREE char *names = strvec_join(&audit->strangers, ", ");
    if (opaque)
        error_set(err, ERROR_PACKAGE, "%s has no section headers to say what it needs",
                  opaque->name);
    else
        error_set(err, ERROR_PACKAGE, "it needs %s, which not every system has", names);
    if (audit->options->manylinux) {
        error_hint(err, "make the package carry its libraries, or build without --manylinux");
        return NULL;
    }
    audit_warn(audit, "%s, so it is not tagged manylinux", err->message);
    return str_format("linux_%s", audit->cpu);
}

/* What ties this binary to one release of Python, or NULL. Raises `since` to what it needs. */
static const char *outside_stable_abi(const struct native *native, int *since)
{
    const struct binary *binary = &native->binary;
    if (native->module && strstr(native->name, ".cpython-"))
        return "a name that only one Python imports";
    for (size_t i = 0; i < binary->needed.count; i++)
        if (library_origin(binary->needed.items[i]) & LIBRARY_PYTHON)
            return binary->needed.items[i];
    for (size_t i = 0; i < binary->imports.count; i++) {
        const char *symbol = binary->imports.items[i];
        if (symbol_origin(symbol) != LIBRARY_PYTHON)
            continue;
        int minor = stable_abi_since(symbol);
        if (!minor)
            return symbol;
        *since = minor > *since ? minor : *since;
    }
    return NULL;
}

/* "PYTHON-ABI". Tags are only ever narrowed. */
static char *python_tags(struct audit *audit, const char *python, const char *abi)
{
    if (!str_equal(abi, "none") && !str_starts(abi, "abi3"))
        return str_format("%s-%s", python, abi);
    int since = 0;
    for (size_t i = 0; i < audit->count; i++) {
        const struct native *native = audit->natives[i];
        /* Helpers for each of several Pythons, or ones that no Python imports, bind it to none. */
        bool one_of_many = audit->other_pythons && strstr(native->name, ".cpython-");
        if (one_of_many || (!native->entry && str_equal(abi, "none")))
            continue;
        const char *tie = outside_stable_abi(native, &since);
        if (!tie)
            continue;
        const struct pack_options *options = audit->options;
        audit_warn(audit, "%s has %.200s, so the wheel is for Python %s alone", native->name, tie,
                   options->python);
        long minor = number_after(options->python, "3.");
        return str_format("cp3%ld-cp3%ld%s", minor, minor,
                          str_ends(options->python, "t") ? "t" : "");
    }
    if (since <= number_after(python, "cp3"))
        return str_format("%s-%s", python, abi);
    audit_warn(audit, "it uses the stable ABI of Python 3.%d, which %s-%s does not say", since,
               python, abi);
    return str_format("cp3%d-%s", since, str_equal(abi, "none") ? "abi3" : abi);
}

bool audit_tags(struct audit *audit, struct error *err)
{
    if (!audit->count) {
        audit->tags = xstrdup(audit->built_tags);
        return true;
    }
    AUTO_FREE char *platform = find_glibc(audit, err) ? platform_tag(audit, err) : NULL;
    if (!platform)
        return false;
    AUTO(strvec) built = {0};
    strvec_split(&built, audit->built_tags, "-");
    AUTO_FREE char *python = python_tags(audit, built.items[0], built.items[1]);
    audit->tags = str_format("%s-%s", python, platform);
    return true;
}
