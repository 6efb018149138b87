#include "lib/wheel/fatbin.h"

#include <inttypes.h>
#include <unistd.h>

static const uint32_t CONTAINER_MAGIC = 0xba55ed50;
static const char *const VARIANT_NAMES[GPU_VARIANTS] = {"", "a", "f"};

enum {
    PLAIN,
    SPECIFIC,
    FAMILY,
};

enum {
    KIND_PTX = 1,
    KIND_CUBIN = 2,
    FLAG_SPECIFIC = 1 << 20,
    FLAG_FAMILY = 1 << 21,
};

/* Both are little-endian, as every CPU that we run on is. */
struct container {
    uint32_t magic;
    uint16_t version, header_size;
    uint64_t size;
};

struct entry {
    uint16_t kind, version;
    uint32_t header_size;
    uint64_t size;
    uint32_t compressed_size, options_offset, code_version, arch, name_offset, name_size;
    uint64_t flags;
};

/* Headers lie close together in a hostile file, so they are read a block at a time. */
struct window {
    int fd;
    uint64_t start, length;
    char bytes[4096];
};

static bool peek(struct window *window, uint64_t at, uint64_t end, void *out, size_t size)
{
    if (size > end - at)
        return false;
    if (at < window->start || at + size > window->start + window->length) {
        ssize_t got = pread(window->fd, window->bytes, sizeof(window->bytes), (off_t)at);
        if (got < (ssize_t)size)
            return false;
        window->start = at;
        window->length = (uint64_t)got;
    }
    memcpy(out, window->bytes + (at - window->start), size);
    return true;
}

static bool fits(uint64_t header_size, uint64_t size, size_t least_header, uint64_t room)
{
    return header_size >= least_header && header_size <= room && size <= room - header_size;
}

static bool damaged(uint64_t at, struct error *err)
{
    return error_set(err, ERROR_PACKAGE, "its GPU code is damaged at byte %" PRIu64, at);
}

static bool read_entries(struct window *window, uint64_t at, uint64_t end, struct gpu_code *code,
                         struct error *err)
{
    for (struct entry entry; at < end; at += entry.header_size + entry.size) {
        if (!peek(window, at, end, &entry, sizeof(entry)) ||
            !fits(entry.header_size, entry.size, sizeof(entry), end - at))
            return damaged(at, err);
        if (entry.kind != KIND_PTX && entry.kind != KIND_CUBIN)
            continue; /* such as code for link-time optimization, which no GPU runs */
        if (entry.arch >= GPU_NUMBER_LIMIT)
            return damaged(at, err);
        int variant = entry.flags & FLAG_SPECIFIC ? SPECIFIC
                      : entry.flags & FLAG_FAMILY ? FAMILY
                                                  : PLAIN;
        code->forms[entry.arch][variant] |= entry.kind == KIND_PTX ? GPU_PTX : GPU_MACHINE_CODE;
    }
    return true;
}

bool fatbin_read(int fd, uint64_t offset, uint64_t size, struct gpu_code *code, struct error *err)
{
    struct window window = {.fd = fd};
    for (uint64_t at = offset, end = offset + size; at < end;) {
        char first;
        struct container container;
        if (peek(&window, at, end, &first, 1) && !first) {
            at++; /* the linker's padding */
            continue;
        }
        if (!peek(&window, at, end, &container, sizeof(container)) ||
            container.magic != CONTAINER_MAGIC ||
            !fits(container.header_size, container.size, sizeof(container), end - at))
            return damaged(at, err);
        at += container.header_size;
        if (!read_entries(&window, at, at + container.size, code, err))
            return false;
        at += container.size;
    }
    return true;
}

void gpu_code_merge(struct gpu_code *code, const struct gpu_code *more)
{
    for (int number = 0; number < GPU_NUMBER_LIMIT; number++)
        for (int variant = 0; variant < GPU_VARIANTS; variant++)
            code->forms[number][variant] |= more->forms[number][variant];
}

bool gpu_code_is_empty(const struct gpu_code *code)
{
    static const struct gpu_code EMPTY;
    return memcmp(code, &EMPTY, sizeof(EMPTY)) == 0;
}

void gpu_code_list(const struct gpu_code *code, struct strvec *list)
{
    for (int number = 0; number < GPU_NUMBER_LIMIT; number++) {
        for (int variant = 0; variant < GPU_VARIANTS; variant++) {
            int forms = code->forms[number][variant];
            if (forms & GPU_MACHINE_CODE)
                strvec_pushf(list, "%d.%d%s%s", number / 10, number % 10, VARIANT_NAMES[variant],
                             forms & GPU_PTX ? "+PTX" : "");
            else if (forms)
                strvec_pushf(list, "compute_%d%s", number, VARIANT_NAMES[variant]);
        }
    }
}

/* 90 for "9.0a+PTX", or -1 if there can be no such GPU. */
static int number_of(const char *arch, int *variant)
{
    char *rest;
    unsigned long major = strtoul(arch, &rest, 10);
    unsigned long minor = *rest == '.' ? strtoul(rest + 1, &rest, 10) : 0;
    *variant = *rest == 'a' ? SPECIFIC : *rest == 'f' ? FAMILY : PLAIN;
    return major < GPU_NUMBER_LIMIT / 10 && minor <= 9 ? (int)(major * 10 + minor) : -1;
}

/* The forms that are held of one variant, from `first` up to `last`. */
static int forms_between(const struct gpu_code *code, int first, int last, int variant)
{
    int held = 0;
    for (int number = first; number <= last; number++)
        held |= code->forms[number][variant];
    return held;
}

bool gpu_code_serves(const struct gpu_code *code, const char *arch, enum gpu_form form)
{
    int variant, number = number_of(arch, &variant);
    if (number < 0)
        return false;
    const unsigned char *own = code->forms[number];
    int family = forms_between(code, number / 10 * 10, number, FAMILY);
    const int held[GPU_VARIANTS] = {
        [PLAIN] = own[PLAIN] | ((own[SPECIFIC] | family) & GPU_MACHINE_CODE),
        [SPECIFIC] = own[SPECIFIC],
        [FAMILY] = family,
    };
    return held[variant] & form;
}

bool gpu_code_has_older(const struct gpu_code *code, const char *arch)
{
    int variant, number = number_of(arch, &variant);
    return number >= 0 && variant == PLAIN &&
           forms_between(code, number / 10 * 10, number - 1, PLAIN) & GPU_MACHINE_CODE;
}

bool gpu_code_runs_on(const struct gpu_code *code, const char *arch)
{
    int variant, number = number_of(arch, &variant), first = number / 10 * 10;
    return number >= 0 &&
           (code->forms[number][SPECIFIC] || forms_between(code, first, number, FAMILY) ||
            forms_between(code, first, number, PLAIN) ||
            forms_between(code, 0, number, PLAIN) & GPU_PTX);
}
