#include "lib/wheel/strip.h"

#include <fcntl.h>
#include <unistd.h>

#include "lib/base/digest.h"
#include "lib/base/mem.h"
#include "lib/base/str.h"
#include "lib/base/strbuf.h"
#include "lib/wheel/elf_write.h"

enum {
    NAMES_LIMIT = 1 << 20,
    BUILD_ID_OFFSET = sizeof(Elf64_Nhdr) + sizeof("GNU"),
    BUILD_ID_LIMIT = 32,
};

struct stripper {
    struct elf_file file;
    struct elf_strings names;
    size_t id_section, id_size; /* of the build id; 0 if it has none */
    unsigned char id[BUILD_ID_LIMIT];
};

static void stripper_release(struct stripper *stripper)
{
    elf_file_release(&stripper->file);
}

static bool is_for_debuggers(const struct stripper *stripper, size_t index)
{
    const Elf64_Shdr *section = &stripper->file.sections[index];
    const char *name = elf_string(&stripper->names, section->sh_name);
    if (!index || index == stripper->file.header.e_shstrndx || section->sh_flags & SHF_ALLOC)
        return false;
    return section->sh_type == SHT_SYMTAB || section->sh_type == SHT_SYMTAB_SHNDX ||
           section->sh_type == SHT_RELA || str_equal(name, ".strtab") ||
           str_starts(name, ".debug") || str_starts(name, ".zdebug") ||
           str_equal(name, ".gdb_index");
}

/* A file of its symbols knows it by its build id, which stripping would change. */
static bool can_strip(const struct stripper *stripper)
{
    const struct elf_file *file = &stripper->file;
    bool any = false;
    for (size_t i = 0; i < file->section_count; i++) {
        if (str_equal(elf_string(&stripper->names, file->sections[i].sh_name), ".gnu_debuglink"))
            return false;
        any |= is_for_debuggers(stripper, i);
    }
    return any && !elf_file_overlaps(file);
}

static void find_build_id(struct stripper *stripper)
{
    const struct elf_file *file = &stripper->file;
    for (size_t i = 1; i < file->section_count; i++) {
        const Elf64_Shdr *section = &file->sections[i];
        Elf64_Nhdr note;
        if (section->sh_type == SHT_NOTE && section->sh_flags & SHF_ALLOC &&
            str_equal(elf_string(&stripper->names, section->sh_name), ".note.gnu.build-id") &&
            pread(file->fd, &note, sizeof(note), (off_t)section->sh_offset) == sizeof(note) &&
            note.n_descsz <= BUILD_ID_LIMIT &&
            section->sh_size == BUILD_ID_OFFSET + note.n_descsz) {
            stripper->id_section = i;
            stripper->id_size = note.n_descsz;
        }
    }
}

static bool write_build_id(const struct stripper *stripper, const Elf64_Shdr *sections, int fd)
{
    return elf_write_at(fd, stripper->id, stripper->id_size,
                        sections[stripper->id_section].sh_offset + BUILD_ID_OFFSET);
}

/* Loaded sections keep their addresses but lose their bytes; notes stay, for the build id. */
static bool write_debug_file(const struct stripper *stripper, const char *path)
{
    const struct elf_file *file = &stripper->file;
    AUTO_FREE Elf64_Shdr *sections = elf_copy_sections(file);
    for (size_t i = 1; i < file->section_count; i++)
        if (sections[i].sh_flags & SHF_ALLOC && sections[i].sh_type != SHT_NOTE)
            sections[i].sh_type = SHT_NOBITS;
    Elf64_Ehdr header = file->header;
    header.e_phoff = header.e_phnum = 0;
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    uint64_t end = sizeof(header);
    if (fd < 0 || !elf_write_sections(file, sections, 0, fd, &end))
        return false;
    return elf_write_headers(header, sections, fd, end) && write_build_id(stripper, sections, fd);
}

/* A table of only the names that are left, so that nothing shows what was taken. */
static void collect_names(const struct stripper *stripper, const Elf64_Ehdr *header,
                          Elf64_Shdr *sections, struct strbuf *names)
{
    size_t size = 0;
    for (size_t i = 0; i < header->e_shnum && size <= NAMES_LIMIT; i++)
        size += strlen(elf_string(&stripper->names, sections[i].sh_name)) + 1;
    if (size > NAMES_LIMIT || sections[header->e_shstrndx].sh_flags & SHF_ALLOC)
        return;
    for (size_t i = 0; i < header->e_shnum; i++) {
        const char *name = elf_string(&stripper->names, sections[i].sh_name);
        sections[i].sh_name = (Elf64_Word)names->length;
        strbuf_add(names, name, strlen(name) + 1);
    }
}

static bool write_kept(const struct stripper *stripper, Elf64_Ehdr header, Elf64_Shdr *sections,
                       int fd)
{
    AUTO(strbuf) names = {0};
    collect_names(stripper, &header, sections, &names);
    Elf64_Shdr *table = &sections[header.e_shstrndx];
    table->sh_size = names.length ? 0 : table->sh_size;
    uint64_t end = elf_file_loaded_end(&stripper->file);
    if (!elf_copy_bytes(stripper->file.fd, 0, end, fd, 0) ||
        !elf_write_sections(&stripper->file, sections, end, fd, &end) ||
        !elf_write_at(fd, strbuf_str(&names), names.length, end))
        return false;
    if (names.length) {
        table->sh_offset = end;
        table->sh_size = names.length;
    }
    return elf_write_headers(header, sections, fd, end + names.length);
}

/* The linker's id covers the debug info. The new one is a digest of what is left. */
static bool renew_build_id(struct stripper *stripper, const char *path, int fd)
{
    const Elf64_Shdr *sections = stripper->file.sections;
    struct digest digest;
    struct error ignored; /* errno says why */
    if (!stripper->id_section)
        return true;
    if (!write_build_id(stripper, sections, fd) || !digest_of_file(path, &digest, &ignored))
        return false;
    for (size_t i = 0; i < stripper->id_size; i++) {
        char pair[] = {digest.hex[2 * i], digest.hex[2 * i + 1], '\0'};
        stripper->id[i] = (unsigned char)strtoul(pair, NULL, 16);
    }
    return write_build_id(stripper, sections, fd);
}

static bool write_stripped(struct stripper *stripper, const char *path)
{
    const struct elf_file *file = &stripper->file;
    AUTO_FREE Elf64_Shdr *sections = elf_copy_sections(file);
    Elf64_Ehdr header = file->header;
    for (size_t i = 1; i < file->section_count; i++) {
        size_t link = sections[i].sh_link;
        if (is_for_debuggers(stripper, i))
            sections[i] = (Elf64_Shdr){0};
        else if (link < file->section_count && is_for_debuggers(stripper, link))
            sections[i].sh_link = SHN_UNDEF; /* a static program's relocations name .symtab */
    }
    /* The table of section names usually comes last, after those that go. */
    size_t names = header.e_shstrndx;
    if (names == file->section_count - 1 && !(sections[names].sh_flags & SHF_ALLOC)) {
        while (header.e_shstrndx > 1 && sections[header.e_shstrndx - 1].sh_type == SHT_NULL)
            header.e_shstrndx--;
        Elf64_Shdr moved = sections[names];
        sections[names] = (Elf64_Shdr){0};
        sections[header.e_shstrndx] = moved;
    }
    while (header.e_shnum > header.e_shstrndx + 1 &&
           sections[header.e_shnum - 1].sh_type == SHT_NULL)
        header.e_shnum--;

    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return fd >= 0 && write_kept(stripper, header, sections, fd) &&
           renew_build_id(stripper, path, fd);
}

bool strip_file(const char *path, const char *debug_path, bool *stripped, struct error *err)
{
    *stripped = false;
    AUTO(stripper) stripper = {0};
    struct elf_file *file = &stripper.file;
    if (!elf_file_open(file, path, err))
        return false;
    if (!file->section_count)
        return true;
    if (!elf_file_strings(file, file->header.e_shstrndx, &stripper.names, err))
        return false;
    if (!can_strip(&stripper))
        return true;
    find_build_id(&stripper);
    AUTO_FREE char *temp = str_format("%s.stripped", path);
    if (!write_stripped(&stripper, temp) ||
        (debug_path && !write_debug_file(&stripper, debug_path)) || rename(temp, path) != 0)
        return error_errno(err, "stripping it");
    return *stripped = true;
}
