/* Which of an nvcc call's targets the requested GPUs need. No I/O. */
#pragma once

#include "lib/base/strvec.h"

enum target_form {
    TARGET_MACHINE_CODE,
    TARGET_PTX,
    TARGET_LTO,
};

/* One of nvcc's names, such as sm_90a. */
struct target_name {
    enum target_form form;
    unsigned number; /* 90 is 9.0 */
    char variant;    /* 'a', 'f' or 0 */
};

/* As in `-gencode arch=ARCH,code=CODE`. */
struct target {
    struct target_name arch, code;
    bool keep;
};

/* False unless all of `text` is such a name. */
bool target_name_parse(const char *text, struct target_name *name);
char *target_name_text(struct target_name name);

struct target_wish {
    const struct strvec *arch;  /* in torch's spelling, as arch_parse() gives it */
    const struct strvec *known; /* what this nvcc lists: "sm_80" */
};

/*
 * Sets each `keep`, and at least one.
 *
 * A requested GPU keeps the code that its driver would have picked: the newest machine code that it
 * runs, else the newest PTX, and that of each variant. "10.0f" requests its whole family. "+PTX"
 * keeps that GPU's PTX too, and some code for every later GPU that had any. A target that nvcc does
 * not know stays only if a requested GPU has nothing else.
 *
 * `linked`: device code meets other files' in a device link, which may have fewer targets than this
 * file. So all stays that a requested GPU could run, not only the newest.
 */
void targets_choose(struct target *targets, size_t count, const struct target_wish *wish,
                    bool linked);
