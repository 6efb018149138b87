#include "lib/base/machine.h"

#include <limits.h>
#include <stdlib.h>
#include <uv.h>

#include "lib/base/file.h"
#include "lib/base/mem.h"
#include "lib/base/path.h"
#include "lib/base/str.h"

/* libuv before 1.49 knows the affinity mask but not the quota that containers set. */
static unsigned quota_cores(void)
{
    AUTO(strbuf) text = {0};
    AUTO(strvec) words = {0};
    struct error ignored;
    if (file_read("/sys/fs/cgroup/cpu.max", 4096, &text, &ignored))
        strvec_split(&words, strbuf_str(&text), " \n");
    uint64_t quota, period;
    if (words.count != 2 || !str_to_u64(words.items[0], &quota) ||
        !str_to_u64(words.items[1], &period) || !quota || !period)
        return UINT_MAX;
    return (unsigned)((quota + period - 1) / period);
}

unsigned machine_cores(void)
{
    unsigned cores = uv_available_parallelism(), quota = quota_cores();
    return quota < cores ? quota : cores;
}

uint64_t machine_memory(void)
{
    uint64_t total = uv_get_total_memory(), limit = uv_get_constrained_memory();
    return limit && limit < total ? limit : total;
}

const char *machine_cpu(void)
{
#if defined(__x86_64__)
    return "x86_64";
#elif defined(__aarch64__)
    return "aarch64";
#endif
}

static const char *set_variable(const char *name)
{
    const char *value = getenv(name);
    return value && value[0] ? value : NULL;
}

char *machine_farm_home(void)
{
    char cwd[PATH_MAX] = "/", home[PATH_MAX] = "/";
    uv_cwd(cwd, &(size_t){sizeof(cwd)});
    uv_os_homedir(home, &(size_t){sizeof(home)});
    const char *chosen = set_variable("FARM_HOME"), *cache = set_variable("XDG_CACHE_HOME");
    if (chosen)
        return path_join(cwd, chosen);
    return cache ? path_join(cache, "wheelfarm") : path_join(home, ".cache/wheelfarm");
}

char *machine_id(void)
{
    AUTO(strbuf) boot = {0};
    struct error ignored;
    file_read("/proc/sys/kernel/random/boot_id", 4096, &boot, &ignored);
    AUTO_FREE char *id = str_trim(strbuf_detach(&boot));
    char host[UV_MAXHOSTNAMESIZE] = "";
    uv_os_gethostname(host, &(size_t){sizeof(host)});
    return str_format("%s/%s", host, id);
}
