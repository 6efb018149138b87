/*
 * A linker reads only a library's name and symbols, so the stub is those and no code: it cannot be
 * loaded, needs no compiler, and is the same on every worker. The symbols must be there, or
 * --as-needed would drop the library.
 */
#include "lib/driver/libcuda_stub.h"

#include <ctype.h>
#include <elf.h>

#include "lib/base/file.h"
#include "lib/base/map.h"
#include "lib/base/mem.h"
#include "lib/base/path.h"
#include "lib/base/str.h"

enum {
    MAX_HEADER = 64 << 20
};

enum section {
    TEXT = 1,
    SYMBOLS,
    DYNAMIC,
    STRINGS,
    SECTION_COUNT
};

struct stub {
    struct strbuf symbols, strings;
    struct map named;
};

static void stub_release(struct stub *stub)
{
    strbuf_release(&stub->symbols);
    strbuf_release(&stub->strings);
    map_release(&stub->named);
}

static Elf64_Word add_string(struct stub *stub, const char *text)
{
    size_t offset = stub->strings.length;
    strbuf_add(&stub->strings, text, strlen(text) + 1);
    return (Elf64_Word)offset;
}

static void add_function(struct stub *stub, const char *name)
{
    if (map_has(&stub->named, name))
        return;
    map_put(&stub->named, name, NULL);
    Elf64_Sym symbol = {.st_name = add_string(stub, name),
                        .st_info = ELF64_ST_INFO(STB_GLOBAL, STT_FUNC),
                        .st_shndx = TEXT};
    strbuf_add(&stub->symbols, &symbol, sizeof(symbol));
}

/* Every word like cuInit. Two macros append a suffix to theirs, for per-thread default streams. */
static void add_functions(struct stub *stub, const char *header)
{
    AUTO(strvec) words = {0};
    strvec_split(&words, header, " \t\r\n()[]{}<>*/,.;:&\"'\\-");
    for (size_t i = 1; i < words.count; i++) {
        const char *word = words.items[i], *before = words.items[i - 1];
        if (!str_starts(word, "cu") || !isupper((unsigned char)word[2]))
            continue;
        const char *suffix = str_equal(before, "__CUDA_API_PTDS")   ? "_ptds"
                             : str_equal(before, "__CUDA_API_PTSZ") ? "_ptsz"
                                                                    : "";
        AUTO_FREE char *name = str_format("%s%s", word, suffix);
        add_function(stub, name);
    }
}

static void add_section(struct strbuf *file, Elf64_Shdr *section, const void *data, size_t size)
{
    section->sh_offset = file->length;
    section->sh_size = size;
    strbuf_add(file, data, size);
}

static void encode(struct stub *stub, const char *cpu, struct strbuf *file)
{
    Elf64_Dyn dynamic[] = {{DT_SONAME, {add_string(stub, "libcuda.so.1")}}, {DT_NULL}};
    Elf64_Shdr sections[SECTION_COUNT] = {
        [TEXT] = {.sh_type = SHT_PROGBITS, .sh_flags = SHF_ALLOC | SHF_EXECINSTR},
        [SYMBOLS] = {.sh_type = SHT_DYNSYM,
                     .sh_link = STRINGS,
                     .sh_info = 1, /* the first symbol that is not local */
                     .sh_entsize = sizeof(Elf64_Sym)},
        [DYNAMIC] = {.sh_type = SHT_DYNAMIC, .sh_link = STRINGS, .sh_entsize = sizeof(Elf64_Dyn)},
        [STRINGS] = {.sh_type = SHT_STRTAB},
    };
    static const char *const names[SECTION_COUNT] = {"", ".text", ".dynsym", ".dynamic", ".dynstr"};
    for (int i = TEXT; i < SECTION_COUNT; i++)
        sections[i].sh_name = add_string(stub, names[i]);

    Elf64_Ehdr header = {
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_DYN,
        .e_machine = str_equal(cpu, "aarch64") ? EM_AARCH64 : EM_X86_64,
        .e_version = EV_CURRENT,
        .e_shoff = sizeof(header),
        .e_ehsize = sizeof(header),
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = SECTION_COUNT,
        .e_shstrndx = STRINGS,
    };
    strbuf_add(file, &header, sizeof(header));
    strbuf_add(file, sections, sizeof(sections));
    add_section(file, &sections[SYMBOLS], stub->symbols.data, stub->symbols.length);
    add_section(file, &sections[DYNAMIC], dynamic, sizeof(dynamic));
    add_section(file, &sections[STRINGS], stub->strings.data, stub->strings.length);
    memcpy(file->data + header.e_shoff, sections, sizeof(sections));
}

bool libcuda_stub_write(const char *home, const char *cpu, struct error *err)
{
    AUTO_FREE char *header_path = path_join(home, "include/cuda.h");
    AUTO(strbuf) header = {0};
    if (!file_exists(header_path))
        return true;
    if (!file_read(header_path, MAX_HEADER, &header, err))
        return false;

    AUTO(stub) stub = {0};
    add_string(&stub, "");
    strbuf_add(&stub.symbols, &(Elf64_Sym){0}, sizeof(Elf64_Sym));
    add_functions(&stub, strbuf_str(&header));
    AUTO(strbuf) file = {0};
    encode(&stub, cpu, &file);

    AUTO_FREE char *dir = path_join(home, "lib/stubs");
    AUTO_FREE char *path = path_join(dir, "libcuda.so");
    return dir_make(dir, err) && file_write(path, file.data, file.length, 0644, err);
}
