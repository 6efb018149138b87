/*
 * The GPU code in a binary's .nv_fatbin section: one container for each .cu file, each a list of
 * entries. NVIDIA does not document the layout; the tests hold this reader against cuobjdump.
 */
#pragma once

#include <stdint.h>

#include "lib/base/strvec.h"

enum {
    GPU_NUMBER_LIMIT = 1000, /* 90 is sm_90 */
    GPU_VARIANTS = 3,        /* plain, "a", "f" */
};

enum gpu_form {
    GPU_MACHINE_CODE = 1,
    GPU_PTX = 2,
};

/* The forms that are held of each architecture. {0} is empty. */
struct gpu_code {
    unsigned char forms[GPU_NUMBER_LIMIT][GPU_VARIANTS];
};

/* Adds what these bytes of a file hold. Only headers are read. Damage is ERROR_PACKAGE. */
bool fatbin_read(int fd, uint64_t offset, uint64_t size, struct gpu_code *code, struct error *err);

void gpu_code_merge(struct gpu_code *code, const struct gpu_code *more);
bool gpu_code_is_empty(const struct gpu_code *code);

/* In torch's spelling, sorted: "8.0", "9.0a", "12.0+PTX"; PTX alone is "compute_120". */
void gpu_code_list(const struct gpu_code *code, struct strvec *list);

/*
 * Whether it has this form of an architecture in torch's spelling. Machine code for 9.0a serves
 * 9.0, as it runs on the same GPUs, and that of a family such as 10.0f serves each of its members.
 * Their PTX does not: PTX is asked for because it runs on all later GPUs, and theirs does not.
 */
bool gpu_code_serves(const struct gpu_code *code, const char *arch, enum gpu_form form);

/* Whether older machine code can stand in, as 8.0 for 8.6. None can for an `a` or an `f`. */
bool gpu_code_has_older(const struct gpu_code *code, const char *arch);

/* Whether a GPU of this architecture can run any of it, if only by compiling older PTX. */
bool gpu_code_runs_on(const struct gpu_code *code, const char *arch);
