"""Stand-ins for calls of the C library, loaded into the real programs."""

import subprocess

HUNG_HOST = "hung.invalid"

HANG_FOR_A_NAME = rf"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
int getaddrinfo(const char *name, const char *port, const struct addrinfo *in, struct addrinfo **to)
{{
    while (name && !strcmp(name, "{HUNG_HOST}")) {{
        fputs("looking up\n", stderr);
        pause();
    }}
    return ((__typeof__(&getaddrinfo))dlsym(RTLD_NEXT, "getaddrinfo"))(name, port, in, to);
}}
"""

NOTE_CONNECTIONS = r"""
#include <stdio.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>
int connect(int fd, const struct sockaddr *address, socklen_t size)
{
    if (address->sa_family == AF_INET)
        fputs("connecting\n", stderr);
    return syscall(SYS_connect, fd, address, size);
}
"""


def preloading(farm, folder, source):
    """Compiles `source` in `folder`, and returns the variables that load it."""
    (folder / "shim.c").write_text(source)
    subprocess.run(["gcc", "-shared", "-fPIC", "shim.c", "-oshim.so"], cwd=folder, check=True)
    sanitizer = farm.env["ASAN_OPTIONS"] + ":verify_asan_link_order=0"
    return {"LD_PRELOAD": folder / "shim.so", "ASAN_OPTIONS": sanitizer}
