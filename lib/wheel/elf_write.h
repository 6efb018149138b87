/* Writes sections of an ELF file into a new one. After a failure, errno says why. */
#pragma once

#include "lib/wheel/elf_file.h"

bool elf_write_at(int fd, const void *data, size_t size, uint64_t offset);
bool elf_copy_bytes(int from, uint64_t offset, uint64_t size, int to, uint64_t new_offset);

/* A copy of the file's section headers, for the caller to edit and free. */
Elf64_Shdr *elf_copy_sections(const struct elf_file *file);

/* Appends, from `*end` on, the sections that do not lie before `kept_end` already. */
bool elf_write_sections(const struct elf_file *file, Elf64_Shdr *sections, uint64_t kept_end,
                        int fd, uint64_t *end);

/* Writes the section headers after `end`, and the file's header. */
bool elf_write_headers(Elf64_Ehdr header, const Elf64_Shdr *sections, int fd, uint64_t end);
