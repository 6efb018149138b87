/* farmctl recipes. One that cannot be read is an error, and the others are still listed. */
#include "farmctl/commands.h"
#include "farmctl/terminal.h"

int command_recipes(const struct options *options)
{
    struct error err = {0};
    AUTO(strvec) names = {0};
    if (!recipe_names(&names, &err))
        return terminal_fail(&err);

    int status = 0;
    AUTO_JSON *list = json_array();
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *summary = NULL;
        if (!recipe_describe(names.items[i], &summary, &err))
            status = terminal_fail(&err);
        else if (!options->json)
            terminal_print(stdout, "", "%-24s %s", names.items[i], summary);
        else
            json_array_append_new(list, json_pack("{so so}", "name", json_text(names.items[i]),
                                                  "summary", json_text(summary)));
    }
    if (options->json) {
        AUTO_JSON *result = json_pack("{sO}", "recipes", list);
        terminal_json(result);
    }
    return status;
}
