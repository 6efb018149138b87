/* What this machine has to offer. */
#pragma once

#include <stdint.h>

/* Both respect affinity masks and cgroup limits. */
unsigned machine_cores(void);
uint64_t machine_memory(void);

/* What cgroups of either version allow us; UINT64_MAX for no limit. `root` is "" but in tests. */
struct machine_limits {
    uint64_t cores, memory;
};
struct machine_limits machine_limits(const char *root);

/* The folder of our cgroup, if the machine uses version 2. */
char *machine_cgroup(void);

/* "x86_64" or "aarch64": what this program was built for. */
const char *machine_cpu(void);

/* FARM_HOME, or wheelfarm under the XDG cache folder, as an absolute path. */
char *machine_farm_home(void);

/* Equal for the processes of one running machine. */
char *machine_id(void);
