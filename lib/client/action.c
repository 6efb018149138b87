#include "lib/client/action.h"

#include "lib/base/path.h"
#include "lib/base/str.h"
#include "lib/rpc/wire.h"

void action_release(struct action *action)
{
    auto_message(&action->command);
    free(action->cwd);
    strvec_release(&action->outputs);
    strvec_release(&action->output_folders);
    *action = (struct action){0};
}

static void *fetch_message(struct client *client, const struct digest *digest,
                           const ProtobufCMessageDescriptor *type, struct cancel *cancel,
                           struct error *err)
{
    AUTO(strbuf) bytes = {0};
    void *message = NULL;
    if (digest->size <= RPC_MESSAGE_LIMIT) {
        if (!client_read(client, digest, &bytes, cancel, err))
            return NULL;
        message = protobuf_c_message_unpack(type, NULL, bytes.length, (uint8_t *)bytes.data);
    }
    if (!message)
        error_set(err, ERROR_INVALID, "blob %s is no %s", digest_text(digest).text,
                  type->short_name);
    return message;
}

/* `path` from the folder `from`, without "." and ".."; NULL if it leaves the tree. */
static char *resolve(const char *from, const char *path, struct error *err)
{
    AUTO(strvec) parts = {0};
    AUTO(strvec) kept = {0};
    strvec_split(&parts, from, "/");
    strvec_split(&parts, path, "/");
    bool inside = path[0] != '/';
    for (size_t i = 0; inside && i < parts.count; i++) {
        if (path_is_plain(parts.items[i]))
            strvec_push(&kept, parts.items[i]);
        else if (str_equal(parts.items[i], "..") && (inside = kept.count > 0))
            strvec_remove(&kept, kept.count - 1);
    }
    if (inside)
        return strvec_join(&kept, "/");
    error_set(err, ERROR_INVALID, "the path %s leaves the step's input tree", path);
    return NULL;
}

static bool resolve_paths(struct action *action, struct error *err)
{
    const Reapi__Command *command = action->command;
    if (!(action->cwd = resolve("", command->working_directory, err)))
        return false;
    for (size_t i = 0; i < command->n_output_paths; i++) {
        char *path = resolve(action->cwd, command->output_paths[i], err);
        if (!path)
            return false;
        strvec_take(&action->outputs, path);
        AUTO_FREE char *folder = strchr(path, '/') ? path_dir(path) : xstrdup("");
        if (!strvec_contains(&action->output_folders, folder))
            strvec_push(&action->output_folders, folder);
    }
    strvec_sort(&action->output_folders);
    return true;
}

bool action_fetch(struct action *action, struct client *client, const struct digest *digest,
                  struct cancel *cancel, struct error *err)
{
    AUTO_MESSAGE Reapi__Action *message =
        fetch_message(client, digest, &reapi__action__descriptor, cancel, err);
    struct digest command;
    if (!message || !wire_digest_read(message->command_digest, &command, err) ||
        !wire_digest_read(message->input_root_digest, &action->input_root, err))
        return false;
    const Reapi__Platform *platform = message->platform;
    for (size_t i = 0; platform && i < platform->n_properties; i++)
        action->rooted |= str_equal(platform->properties[i]->name, "rooted") &&
                          str_equal(platform->properties[i]->value, "1");
    action->command = fetch_message(client, &command, &reapi__command__descriptor, cancel, err);
    if (!action->command)
        return false;
    if (!action->command->n_arguments || !strchr(action->command->arguments[0], '/'))
        return error_set(err, ERROR_INVALID, "a step must name its program by a path");
    return resolve_paths(action, err);
}
