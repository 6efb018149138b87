/* The depfile that nvcc makes from the line markers of its preprocessed files. {0} is empty. */
#pragma once

#include "lib/base/map.h"
#include "lib/base/strbuf.h"
#include "lib/compile/command.h"

struct nvcc_depfile {
    struct strvec files;
    struct map seen;
};

void nvcc_depfile_release(struct nvcc_depfile *depfile);

/* In the order of the passes. False if a name is one whose spelling by nvcc we do not know. */
bool nvcc_depfile_scan(struct nvcc_depfile *depfile, const struct command *command,
                       const struct strbuf *preprocessed);
void nvcc_depfile_write(const struct nvcc_depfile *depfile, const struct command *command,
                        struct strbuf *out);
