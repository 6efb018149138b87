#include "lib/wheel/elf_write.h"

#include <unistd.h>

#include "lib/base/mem.h"

static uint64_t aligned(uint64_t offset)
{
    enum {
        ALIGNMENT = 16
    };
    return (offset + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

bool elf_write_at(int fd, const void *data, size_t size, uint64_t offset)
{
    return pwrite(fd, data, size, (off_t)offset) == (ssize_t)size;
}

bool elf_copy_bytes(int from, uint64_t offset, uint64_t size, int to, uint64_t new_offset)
{
    char chunk[64 << 10];
    for (uint64_t done = 0; done < size; done += sizeof(chunk)) {
        size_t length = size - done < sizeof(chunk) ? size - done : sizeof(chunk);
        if (pread(from, chunk, length, (off_t)(offset + done)) != (ssize_t)length ||
            !elf_write_at(to, chunk, length, new_offset + done))
            return false;
    }
    return true;
}

bool elf_write_sections(const struct elf_file *file, Elf64_Shdr *sections, uint64_t kept_end,
                        int fd, uint64_t *end)
{
    for (size_t i = 1; i < file->section_count; i++) {
        Elf64_Shdr *section = &sections[i];
        uint64_t size = elf_stored_size(section);
        if (!size || section->sh_offset + size <= kept_end)
            continue;
        if (!elf_copy_bytes(file->fd, section->sh_offset, size, fd, aligned(*end)))
            return false;
        section->sh_offset = aligned(*end);
        *end = section->sh_offset + size;
    }
    return true;
}

bool elf_write_headers(Elf64_Ehdr header, const Elf64_Shdr *sections, int fd, uint64_t end)
{
    header.e_shoff = aligned(end);
    return elf_write_at(fd, sections, header.e_shnum * sizeof(*sections), header.e_shoff) &&
           elf_write_at(fd, &header, sizeof(header), 0);
}

Elf64_Shdr *elf_copy_sections(const struct elf_file *file)
{
    Elf64_Shdr *sections = xcalloc(file->section_count, sizeof(*sections));
    return memcpy(sections, file->sections, file->section_count * sizeof(*sections));
}
