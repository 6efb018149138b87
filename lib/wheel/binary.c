#include "lib/wheel/binary.h"

#include <fcntl.h>
#include <gelf.h>

#include "lib/base/mem.h"
#include "lib/base/str.h"

static const struct {
    const char *prefix;
    struct binary_uses uses;
} LIBRARIES[] = {
    {"libtorch", {.torch = true}},     {"libc10", {.torch = true}},
    {"libtorch_cuda", {.cuda = true}}, {"libc10_cuda", {.cuda = true}},
    {"libcuda.", {.cuda = true}},      {"libcudart", {.cuda = true}},
    {"libcublas", {.cuda = true}},     {"libcudnn", {.cuda = true}},
    {"libcufft", {.cuda = true}},      {"libcufile", {.cuda = true}},
    {"libcupti", {.cuda = true}},      {"libcurand", {.cuda = true}},
    {"libcusolver", {.cuda = true}},   {"libcusparse", {.cuda = true}},
    {"libnccl", {.cuda = true}},       {"libnpp", {.cuda = true}},
    {"libnvJitLink", {.cuda = true}},  {"libnvjpeg", {.cuda = true}},
    {"libnvrtc", {.cuda = true}},      {"libnvshmem", {.cuda = true}},
};

static void note_library(const char *name, struct binary_uses *uses)
{
    for (size_t i = 0; name && i < COUNT_OF(LIBRARIES); i++) {
        if (str_starts(name, LIBRARIES[i].prefix)) {
            uses->cuda |= LIBRARIES[i].uses.cuda;
            uses->torch |= LIBRARIES[i].uses.torch;
        }
    }
}

static void note_needed(Elf *elf, Elf_Scn *section, size_t strings, struct binary_uses *uses)
{
    Elf_Data *data = elf_getdata(section, NULL);
    GElf_Dyn entry;
    for (int i = 0; data && gelf_getdyn(data, i, &entry) && entry.d_tag != DT_NULL; i++)
        if (entry.d_tag == DT_NEEDED)
            note_library(elf_strptr(elf, strings, entry.d_un.d_val), uses);
}

static void note_sections(Elf *elf, struct binary_uses *uses)
{
    size_t names;
    if (elf_kind(elf) != ELF_K_ELF || elf_getshdrstrndx(elf, &names) != 0)
        return;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header))
            continue;
        if (str_equal(elf_strptr(elf, names, header.sh_name), ".nv_fatbin"))
            uses->cuda = true;
        if (header.sh_type == SHT_DYNAMIC)
            note_needed(elf, section, header.sh_link, uses);
    }
}

bool binary_inspect(const char *path, struct binary_uses *uses, struct error *err)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, "%s", path);
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    note_sections(elf, uses);
    elf_end(elf);
    return true;
}
