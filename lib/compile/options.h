/* Tables of compiler options. */
#pragma once

#include "lib/compile/command.h"

enum option_form {
    FORM_FLAG,   /* exactly this word */
    FORM_PREFIX, /* any word that starts so */
    FORM_NEXT,   /* with a value in the next word, or after '=' */
    FORM_EITHER, /* likewise, or joined to it */
};

enum option_role {
    ROLE_PLAIN, /* changes what is made, and nothing about how we run it */
    ROLE_COMPILE,
    ROLE_OUTPUT,
    ROLE_LANGUAGE,
    ROLE_DEPS,
    ROLE_USER_DEPS,
    ROLE_DEP_FILE,
    ROLE_DEP_TARGET,
    ROLE_DEP_PHONY,
    ROLE_QUERY,
    ROLE_WHOLE,
    ROLE_PASS,
    ROLE_NATIVE_CPU,
    /* nvcc's alone */
    ROLE_THREADS,
    ROLE_RELOCATABLE,
    ROLE_LINE_INFO,
    ROLE_SEED,
    ROLE_ARCH,
    ROLE_FOR_HOST,
    ROLE_FOR_TOOL,
    ROLE_FORWARD,
    ROLE_OPTIONS_FILE,
};

/* The first row that matches counts. A row with no name ends the table. */
struct option {
    const char *name, *alias;
    enum option_form form;
    enum option_role role;
    const char *detail; /* ROLE_COMPILE: the output's extension. ROLE_PASS: the reason */
};

extern const struct option GCC_OPTIONS[], NVCC_OPTIONS[];

struct option_match {
    const struct option *option; /* NULL if it is not in the table */
    const char *value;           /* NULL if it has none, or if it is missing */
    size_t width;                /* 1 or 2 words */
};

struct option_match option_find(const struct option *table, char *const *words);
