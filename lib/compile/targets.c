#include "lib/compile/targets.h"

#include <ctype.h>

#include "lib/base/mem.h"
#include "lib/base/str.h"

enum {
    NUMBER_LIMIT = 200
};

static const char *const PREFIXES[] = {
    [TARGET_MACHINE_CODE] = "sm_", [TARGET_PTX] = "compute_", [TARGET_LTO] = "lto_"};
static const char VARIANTS[] = {0, 'a', 'f'};

bool target_name_parse(const char *text, struct target_name *name)
{
    for (size_t form = 0; form < COUNT_OF(PREFIXES); form++) {
        const char *digits = str_after(text, PREFIXES[form]);
        if (!digits || !isdigit((unsigned char)*digits) || *digits == '0')
            continue;
        char *rest;
        unsigned long number = strtoul(digits, &rest, 10);
        *name = (struct target_name){(enum target_form)form, (unsigned)number, *rest};
        return number < NUMBER_LIMIT && (!*rest || (strchr("af", *rest) && !rest[1]));
    }
    return false;
}

char *target_name_text(struct target_name name)
{
    return str_format("%s%u%.1s", PREFIXES[name.form], name.number, &name.variant);
}

/* arch=compute_100f,code=sm_103 makes code for the family 10.3f. */
static char variant_of(const struct target *target)
{
    return target->code.variant ?: target->arch.variant;
}

static bool is_machine_code(const struct target *target)
{
    return target->code.form == TARGET_MACHINE_CODE;
}

static bool runs_on(const struct target *target, unsigned gpu)
{
    unsigned number = target->code.number;
    if (variant_of(target) == 'a')
        return number == gpu;
    bool crosses_majors = !is_machine_code(target) && !variant_of(target);
    return number <= gpu && (crosses_majors || number / 10 == gpu / 10);
}

struct choice {
    struct target *targets;
    size_t count;
    bool linked;
    bool known[NUMBER_LIMIT];
};

static bool is_known(const struct choice *choice, const struct target *target)
{
    return choice->known[target->arch.number] && choice->known[target->code.number];
}

/* A part of the targets that a GPU runs. */
struct group {
    unsigned gpu;
    bool known, machine_code;
    char variant;
};

static bool is_member(const struct choice *choice, const struct target *target, struct group group)
{
    return runs_on(target, group.gpu) && is_known(choice, target) == group.known &&
           is_machine_code(target) == group.machine_code && variant_of(target) == group.variant;
}

/* Of each variant. Returns whether there was any. */
static bool keep_newest(struct choice *choice, unsigned gpu, bool known, bool machine_code)
{
    bool any = false;
    for (size_t v = 0; v < COUNT_OF(VARIANTS); v++) {
        struct group group = {gpu, known, machine_code, VARIANTS[v]};
        unsigned newest = 0;
        for (const struct target *t = choice->targets; t < choice->targets + choice->count; t++)
            if (is_member(choice, t, group) && t->code.number > newest)
                newest = t->code.number;
        for (struct target *t = choice->targets; t < choice->targets + choice->count; t++)
            t->keep |= is_member(choice, t, group) && (choice->linked || t->code.number == newest);
        any |= newest > 0;
    }
    return any;
}

static bool serve(struct choice *choice, unsigned gpu, bool known, bool with_ptx)
{
    bool served = keep_newest(choice, gpu, known, true);
    if (!served || with_ptx || choice->linked)
        served |= keep_newest(choice, gpu, known, false);
    return served;
}

static bool is_served(const struct choice *choice, unsigned gpu)
{
    for (const struct target *t = choice->targets; t < choice->targets + choice->count; t++)
        if (t->keep && is_known(choice, t) && runs_on(t, gpu))
            return true;
    return false;
}

/* Returns the GPU after which all are requested by way of PTX, or NUMBER_LIMIT. */
static unsigned serve_request(struct choice *choice, const char *arch)
{
    char *rest;
    unsigned long gpu = strtoul(arch, &rest, 10) * 10;
    gpu += *rest == '.' ? strtoul(rest + 1, &rest, 10) : 0;
    if (gpu >= NUMBER_LIMIT)
        return NUMBER_LIMIT;
    bool ptx = str_ends(arch, "+PTX");
    if (!serve(choice, (unsigned)gpu, true, ptx))
        serve(choice, (unsigned)gpu, false, ptx);
    for (unsigned member = (unsigned)gpu + 1; *rest == 'f' && member % 10; member++)
        serve(choice, member, true, false);
    return ptx && *rest == '+' ? (unsigned)gpu : NUMBER_LIMIT;
}

/* A file for other GPUs is still compiled: its module needs the symbols. */
static void keep_something(struct choice *choice)
{
    struct target *targets = choice->targets;
    size_t count = choice->count, oldest = count;
    for (size_t i = 0; i < count; i++) {
        if (targets[i].keep)
            return;
        if (is_known(choice, &targets[i]) &&
            (oldest == count || targets[i].code.number < targets[oldest].code.number))
            oldest = i;
    }
    for (size_t i = 0; i < count; i++)
        targets[i].keep =
            oldest == count || i == oldest || (choice->linked && is_known(choice, &targets[i]));
}

void targets_choose(struct target *targets, size_t count, const struct target_wish *wish,
                    bool linked)
{
    struct choice choice = {targets, count, linked};
    struct target_name name;
    for (size_t i = 0; i < wish->known->count; i++)
        if (target_name_parse(wish->known->items[i], &name))
            choice.known[name.number] = true;
    for (size_t i = 0; i < count; i++)
        targets[i].keep = false;

    unsigned open_after = NUMBER_LIMIT;
    for (size_t i = 0; i < wish->arch->count; i++) {
        unsigned after = serve_request(&choice, wish->arch->items[i]);
        open_after = after < open_after ? after : open_after;
    }
    for (unsigned gpu = open_after + 1; gpu < NUMBER_LIMIT; gpu++)
        if (linked || !is_served(&choice, gpu))
            serve(&choice, gpu, true, false);
    keep_something(&choice);
}
