/* What an ELF file needs and holds. It is only read, never loaded or run. */
#pragma once

#include "lib/base/map.h"
#include "lib/wheel/elf_file.h"
#include "lib/wheel/fatbin.h"

/* {0} is empty. All but `kind` is set only for a native file. */
struct binary {
    enum elf_kind kind;
    const char *cpu; /* static */
    bool opaque;     /* it is linked dynamically, but has no section headers to say how */
    bool appended;   /* see elf_file_has_appendix() */
    bool codeless;   /* its code is left out, as in a file of debug info */
    char *soname;
    struct strvec needed;
    struct strvec versions; /* of symbols, that it needs: "GLIBC_2.34" */
    /* The symbols that it cannot load without, but for the system's, which `versions` covers. */
    struct strvec imports;
    struct strvec system_imports; /* those that are left out of `imports` */
    const char *cpu_level; /* static: "x86-64-v3", if it is marked as needing more than any has */
    bool python_module;    /* it has a function by which Python imports it */
    struct gpu_code gpu;

    char *runpath;  /* or its RPATH, if it has only that */
    bool old_rpath; /* whether that is so */
    /* Where the text lies in the file, and how many of its bytes no other name shares. */
    uint64_t runpath_offset, runpath_room;
};

/* Damage is ERROR_PACKAGE. Release the binary either way. */
bool binary_read(const char *path, struct binary *binary, struct error *err);
void binary_release(struct binary *binary);

/* Takes the symbols that this library defines out of `wanted`, and adds the libraries it needs. */
bool binary_provide(const char *path, struct map *wanted, struct strvec *needed, struct error *err);

/* Writes a RUNPATH that fits `runpath_room`, with its NUL, over the old one. "" removes it. */
bool binary_overwrite_runpath(const char *path, const struct binary *binary, const char *runpath,
                              struct error *err);
