#include "lib/sandbox/init/confine.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#ifdef __aarch64__
#define OWN_ARCH AUDIT_ARCH_AARCH64
#else
#define OWN_ARCH AUDIT_ARCH_X86_64
#endif

#define X32_CALLS 0x40000000

/*
 * Root without capabilities still owns the kernel's settings in /proc and the machine's device
 * nodes, so it could write the former and change the modes of both. A read-only mount stops that,
 * and a device on one can still be used.
 */
static bool make_read_only(const char *path)
{
    struct statvfs fs;
    if (statvfs(path, &fs) != 0)
        return false;
    unsigned long kept = fs.f_flag & (ST_NOSUID | ST_NODEV | ST_NOEXEC);
    return mount(NULL, path, NULL, MS_REMOUNT | MS_BIND | MS_RDONLY | kept, NULL) == 0;
}

static int protect_device(const char *path, const struct stat *st, int type, struct FTW *at)
{
    (void)type, (void)at;
    struct stat pts;
    bool own = stat("/dev/pts", &pts) == 0 && pts.st_dev == st->st_dev;
    return S_ISCHR(st->st_mode) && !own && !make_read_only(path);
}

/* What only root may read is hidden. */
static bool protect_proc_entry(const char *name)
{
    char path[sizeof("/proc/") + NAME_MAX];
    snprintf(path, sizeof(path), "/proc/%s", name);
    struct stat st;
    if (name[0] == '.' || (name[0] >= '0' && name[0] <= '9') || lstat(path, &st) != 0 ||
        S_ISLNK(st.st_mode))
        return true;
    if (S_ISREG(st.st_mode) && !(st.st_mode & S_IROTH))
        return mount("/dev/null", path, NULL, MS_BIND, NULL) == 0;
    return mount(path, path, NULL, MS_BIND | MS_REC, NULL) == 0 && make_read_only(path);
}

/* The processes' own folders stay writable: CUDA does not start unless it can name its threads. */
static bool protect_proc(void)
{
    DIR *proc = opendir("/proc");
    if (!proc)
        return false;
    bool ok = true;
    for (const struct dirent *entry; ok && (entry = readdir(proc));)
        ok = protect_proc_entry(entry->d_name);
    closedir(proc);
    return ok;
}

/* The /dev/null that came as standard input was opened outside, on a writable mount. */
static bool reopen_null_input(void)
{
    struct stat st;
    if (fstat(STDIN_FILENO, &st) != 0 || !S_ISCHR(st.st_mode))
        return true;
    close(STDIN_FILENO);
    return open("/dev/null", O_RDONLY) == STDIN_FILENO;
}

static bool drop_capabilities(void)
{
    for (int capability = 0; prctl(PR_CAPBSET_READ, capability) >= 0; capability++)
        if (prctl(PR_CAPBSET_DROP, capability) != 0)
            return false;
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    return syscall(SYS_capset, &header, none) == 0;
}

/* Before Linux 6.14, pid_max is the whole machine's. */
static bool pid_max_is_ours(void)
{
    struct utsname system;
    if (uname(&system) != 0)
        return false;
    char *rest;
    long major = strtol(system.release, &rest, 10);
    return major > 6 || (major == 6 && *rest == '.' && strtol(rest + 1, NULL, 10) >= 14);
}

/* These only back the watchdog up, so they may fail. The first does not bind root. */
static void limit_processes(uint64_t most)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NPROC, &limit) == 0 && most < limit.rlim_cur)
        setrlimit(RLIMIT_NPROC, &(struct rlimit){most, most});
    FILE *setting =
        getuid() == 0 && pid_max_is_ours() ? fopen("/proc/sys/kernel/pid_max", "we") : NULL;
    if (setting) {
        fprintf(setting, "%llu", (unsigned long long)most);
        fclose(setting);
    }
}

#define LOAD(member) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, member))
#define FAIL(number) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (number))
#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define JUMP(test, value, yes, no) BPF_JUMP(BPF_JMP | BPF_##test | BPF_K, value, yes, no)
#define REFUSE(call) JUMP(JEQ, SYS_##call, 0, 1), FAIL(ENOSYS)

/*
 * No namespace hides the user's keyrings or the kernel's log. A user namespace of the command's own
 * and System V's shared memory would let it hold memory that no limit sees. The rest of these
 * reach far into the kernel, and no build needs them. libc falls back from clone3, whose flags a
 * filter cannot read, to clone.
 */
static bool filter_calls(void)
{
    static struct sock_filter filter[] = {
        LOAD(arch),
        JUMP(JEQ, OWN_ARCH, 1, 0),
        FAIL(ENOSYS),
        LOAD(nr),
        JUMP(JGE, X32_CALLS, 0, 1),
        FAIL(ENOSYS),
        REFUSE(add_key),
        REFUSE(keyctl),
        REFUSE(request_key),
        REFUSE(syslog),
        REFUSE(shmget),
        REFUSE(bpf),
        REFUSE(io_uring_setup),
        REFUSE(perf_event_open),
        REFUSE(userfaultfd),
        REFUSE(clone3),
        JUMP(JEQ, SYS_clone, 2, 0),
        JUMP(JEQ, SYS_unshare, 1, 0),
        ALLOW,
        LOAD(args[0]),
        JUMP(JSET, CLONE_NEWUSER, 0, 1),
        FAIL(EPERM),
        ALLOW,
    };
    struct sock_fprog program = {sizeof(filter) / sizeof(*filter), filter};
    /* Without the flag, kernels before 5.16 slow a filtered process down. */
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW,
                   &program) == 0;
}

bool confine(uint64_t max_processes)
{
    if (max_processes)
        limit_processes(max_processes);
    if (getuid() == 0 && !(nftw("/dev", protect_device, 4, FTW_PHYS) == 0 && protect_proc() &&
                           reopen_null_input() && drop_capabilities()))
        return false;
    return filter_calls();
}
