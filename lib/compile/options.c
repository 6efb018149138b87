#include "lib/compile/options.h"

#include "lib/base/str.h"

static bool match_name(const struct option *option, const char *name, char *const *words,
                       struct option_match *match)
{
    const char *rest = name ? str_after(words[0], name) : NULL;
    if (!rest)
        return false;
    *match = (struct option_match){option, NULL, 1};
    if (option->form == FORM_FLAG)
        return !rest[0];
    if (option->form == FORM_PREFIX)
        return true;
    if (!rest[0]) {
        match->value = words[1];
        match->width = words[1] ? 2 : 1;
        return true;
    }
    match->value = rest + (option->form == FORM_NEXT);
    return option->form == FORM_EITHER || rest[0] == '=';
}

struct option_match option_find(const struct option *table, char *const *words)
{
    struct option_match match;
    for (; table->name; table++)
        if (match_name(table, table->name, words, &match) ||
            match_name(table, table->alias, words, &match))
            return match;
    return (struct option_match){.width = 1};
}
