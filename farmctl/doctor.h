/* `farmctl doctor`: what this machine and its farm lack, and how to mend it. */
#pragma once

#include "farmctl/options.h"
#include "lib/base/strbuf.h"

enum health_state {
    HEALTH_OK,
    HEALTH_WARNING, /* some builds will miss it */
    HEALTH_FAILED,
};

/* An examination fills `found` if all is well, and `problem` with a hint if not. */
struct checkup {
    const char *scratch; /* an empty folder */
    bool sandboxed;      /* once the sandbox has been examined */
    struct strbuf found;
    struct error problem;
};

enum health_state examine_compilers(struct checkup *checkup);
enum health_state examine_python(struct checkup *checkup);
enum health_state examine_tools(struct checkup *checkup);
enum health_state examine_cuda(struct checkup *checkup);

int command_doctor(const struct options *options);
