#include "farmctl/replay.h"

#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/path.h"
#include "lib/base/str.h"
#include "lib/client/action.h"
#include "lib/client/checkout.h"
#include "lib/compile/words.h"

static void add_words(struct strbuf *line, const char *const *words)
{
    for (; *words; words++)
        words_add_for_shell(line, *words);
}

#define ADD_WORDS(line, ...) add_words(line, (const char *const[]){__VA_ARGS__, NULL})

/* bubblewrap sets PWD from --chdir, so it gets the folder as the step spelled it. */
static void enter_root(struct strbuf *line, const Reapi__Command *command, const char *root)
{
    AUTO_FREE char *cwd = path_join("/", command->working_directory);
    AUTO_FREE char *bwrap = path_search("bwrap", getenv("PATH") ?: "");
    const char *spelled = cwd;
    ADD_WORDS(line, "env", "-i", bwrap ?: "bwrap", "--unshare-all", "--bind", root, "/", "--proc",
              "/proc", "--dev", "/dev");
    AUTO_FREE char *shm = path_join(root, "dev/shm");
    if (dir_exists(shm))
        ADD_WORDS(line, "--bind", shm, "/dev/shm");
    for (size_t i = 0; i < command->n_environment_variables; i++) {
        const Reapi__Property *variable = command->environment_variables[i];
        if (str_equal(variable->name, "PWD"))
            spelled = variable->value;
        else
            ADD_WORDS(line, "--setenv", variable->name, variable->value);
    }
    ADD_WORDS(line, "--chdir", spelled, "--");
}

static void enter_folder(struct strbuf *line, const Reapi__Command *command, const char *cwd)
{
    ADD_WORDS(line, "env", "-i", "-C", cwd, "--");
    for (size_t i = 0; i < command->n_environment_variables; i++) {
        const Reapi__Property *variable = command->environment_variables[i];
        AUTO_FREE char *entry = str_format("%s=%s", variable->name, variable->value);
        words_add_for_shell(line, entry);
    }
}

static bool lay_out(struct client *client, const struct action *action, const char *dir,
                    struct error *err)
{
    AUTO(strvec) folders = {0};
    AUTO(strvec) everything = {0};
    strvec_push(&everything, "");
    strvec_push(&folders, action->cwd);
    strvec_extend(&folders, &action->output_folders);
    if (action->rooted)
        STRVEC_PUSH(&folders, "proc", "dev", "tmp", ROOTED_TMP);
    struct checkout checkout = {client, NULL, dir, &folders, &everything};
    return checkout_tree(&checkout, &action->input_root, err);
}

static void describe(struct replay *replay, const struct action *action, const char *root)
{
    AUTO_FREE char *cwd = path_join(root, action->cwd);
    if (action->rooted)
        enter_root(&replay->command, action->command, root);
    else
        enter_folder(&replay->command, action->command, cwd);
    for (size_t i = 0; i < action->command->n_arguments; i++)
        words_add_for_shell(&replay->command, action->command->arguments[i]);
    for (size_t i = 0; i < action->outputs.count; i++)
        strvec_take(&replay->outputs, path_join(root, action->outputs.items[i]));
}

bool replay_prepare(struct replay *replay, struct client *client, const struct digest *digest,
                    const char *dir, struct error *err)
{
    struct stat st;
    if (lstat(dir, &st) == 0) {
        error_set(err, ERROR_INVALID, "%s exists already", dir);
        return error_hint(err, "remove it, or name a new folder with --out");
    }
    if (!dir_make(dir, err))
        return false;
    AUTO_TEMP_DIR char *root = realpath(dir, NULL);
    if (!root || rmdir(root) != 0) { /* a checkout makes its own folder */
        free(MOVE(root));
        return error_errno(err, "%s", dir);
    }
    AUTO(action) action = {0};
    if (action_fetch(&action, client, digest, NULL, err) && lay_out(client, &action, root, err)) {
        describe(replay, &action, root);
        free(MOVE(root));
        return true;
    }
    if (err->kind != ERROR_NOT_FOUND)
        return false;
    error_retitle(err, ERROR_SYSTEM, "the step's inputs are not in the cache");
    return error_hint(err, "`farmctl cache forget FILE`, and build again");
}

void replay_release(struct replay *replay)
{
    strbuf_release(&replay->command);
    strvec_release(&replay->outputs);
}
