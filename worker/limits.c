#include "worker/limits.h"

#include <sched.h>

#include "lib/base/log.h"
#include "lib/base/machine.h"
#include "lib/base/mem.h"
#include "lib/sandbox/cgroup.h"
#include "lib/store/size.h"

bool limits_leave_cores(unsigned count, struct error *err)
{
    cpu_set_t cores;
    if (!count)
        return true;
    if (sched_getaffinity(0, sizeof(cores), &cores) != 0)
        return error_errno(err, "reading which cores may be used");
    int wanted = (int)(machine_cores() - count);
    for (int core = 0; core < CPU_SETSIZE && CPU_COUNT(&cores) > wanted; core++)
        CPU_CLR(core, &cores);
    return sched_setaffinity(0, sizeof(cores), &cores) == 0 ||
           error_errno(err, "leaving %u cores", count);
}

char *limits_make_cgroup(uint64_t bytes)
{
    struct error why;
    AUTO_FREE char *own = machine_cgroup();
    char *cgroup = cgroup_make_limited(own, bytes, &why);
    if (cgroup)
        log_info("a cgroup limits all steps together to %s", size_text(bytes).text);
    else
        log_info("no cgroup limits the steps, so their memory is only planned: %s", why.message);
    return cgroup;
}
