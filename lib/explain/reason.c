#include "lib/explain/reason.h"

#include "lib/base/mem.h"
#include "lib/base/str.h"
#include "lib/base/strbuf.h"

/* {NAME} stands for that member of the reason. */
static const struct {
    const char *kind, *text;
} TEXTS[] = {
    {"first", "first time seen"},
    {"file", "{path} was {change}"},
    {"compiler_file", "compiler: {path} was {change}"},
    {"compiler", "compiler: was {was}, now {now}"},
    {"folder", "folder: was {was}, now {now}"},
    {"flags", "flags: removed {removed}; added {added}"},
    {"order", "flags: in another order, with '{now}' where '{was}' was"},
    {"variable", "variable {name}: was {was}, now {now}"},
    {"setting", "{name}: was {was}, now {now}"},
    {"failed", "the earlier one failed, and failures are not stored"},
    {"concurrent", "the earlier one had not ended when this one began"},
    {"collected", "the earlier result was collected, to keep the cache within its limit"},
    {"forgotten", "the earlier result was removed by `farmctl cache forget`"},
    {"damaged", "the earlier result was damaged, and removed"},
    {"lost", "the earlier result was damaged, or pushed out by newer ones of this command"},
    {"passed_through", "{text}"},
    {"unknown", "its log does not say what its key was made of"},
};

static void add_member(struct strbuf *text, const json_t *value)
{
    if (!json_is_array(value))
        strbuf_add_str(text, json_string_value(value) ?: "unset");
    else if (!json_array_size(value))
        strbuf_add_str(text, "none");
    for (size_t i = 0; i < json_array_size(value); i++)
        strbuf_addf(text, "%s'%s'", i ? " " : "",
                    json_string_value(json_array_get(value, i)) ?: "");
}

char *reason_text(const json_t *reason)
{
    const char *form = "{kind}";
    for (size_t i = 0; i < COUNT_OF(TEXTS); i++)
        if (str_equal(json_get_string(reason, "kind"), TEXTS[i].kind))
            form = TEXTS[i].text;
    AUTO(strbuf) text = {0};
    for (const char *open; (open = strchr(form, '{')); form = strchr(open, '}') + 1) {
        strbuf_add(&text, form, (size_t)(open - form));
        add_member(&text, json_object_getn(reason, open + 1, strcspn(open + 1, "}")));
    }
    strbuf_add_str(&text, form);
    return strbuf_detach(&text);
}
