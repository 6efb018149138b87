/* An ELF program or library for Linux, whose segments and sections all lie within the file. */
#pragma once

#include <gelf.h>

#include "lib/base/error.h"

enum {
    ELF_MAX_TABLE = 256 << 20 /* bytes of any one table of symbols or names */
};

enum elf_kind {
    ELF_KIND_DATA,    /* not ELF, or nothing that a CPU loads: an object file, a cubin */
    ELF_KIND_FOREIGN, /* for another CPU or system */
    ELF_KIND_NATIVE,  /* for x86_64 or aarch64 */
};

struct elf_file {
    int fd;
    enum elf_kind kind; /* the rest is set only for a native file */
    uint64_t size;
    Elf *elf;
    Elf64_Ehdr header;
    Elf64_Phdr *segments;
    Elf64_Shdr *sections;
    size_t segment_count, section_count;
};

/* A table of names, in which every offset below `size` starts a terminated string. */
struct elf_strings {
    const char *text;
    size_t size;
};

/* Damage is ERROR_PACKAGE. Release the file either way. */
bool elf_file_open(struct elf_file *file, const char *path, struct error *err);
void elf_file_release(struct elf_file *file);

/* Sets an ERROR_PACKAGE that names the part. */
bool elf_file_damaged(const char *part, struct error *err);

/* The index of the first section of this type, or 0. */
size_t elf_file_find(const struct elf_file *file, Elf64_Word type);

/* The bytes that a section has in the file. */
uint64_t elf_stored_size(const Elf64_Shdr *section);

/* Whether its sections overlap so that a copy of each would take more room than the file has. */
bool elf_file_overlaps(const struct elf_file *file);

/* All that the loader reads lies before this offset. */
uint64_t elf_file_loaded_end(const struct elf_file *file);

/* Whether bytes that no header accounts for follow the rest: an archive, say, but not padding. */
bool elf_file_has_appendix(const struct elf_file *file);

/* These live as long as the file. */
Elf_Data *elf_file_table(const struct elf_file *file, size_t section, struct error *err);
bool elf_file_strings(const struct elf_file *file, size_t section, struct elf_strings *strings,
                      struct error *err);

/* "" if the offset is outside the table. */
const char *elf_string(const struct elf_strings *strings, uint64_t offset);
