#include <fcntl.h>
#include <signal.h>
#include <stdint.h>

#include "farmctl/commands.h"
#include "farmctl/terminal.h"
#include "lib/base/str.h"
#include "lib/base/version.h"

struct command {
    const char *name, *operands, *summary;
    int (*run)(const struct options *options);
    size_t least, most; /* operands */
    const char *flags;
    const char *details;
};

static const struct command COMMANDS[] = {
    {"submit", "WHAT", "Build wheels", command_submit, 1, 1,
     "--python --torch --cuda --platform --arch --like --source --profile --label --torch-index "
     "--refresh --out --detach --sandbox --json --verbose",
     "WHAT is a recipe's name or file, a project folder, an sdist, git+URL@REF or NAME==VERSION.\n"
     "Lists of Python, torch and CUDA versions and of CPU types make a matrix of builds."},
    {"run", "[--] COMMAND...", "Run any build command, with the cache and the workers", command_run,
     1, SIZE_MAX, "--report --sandbox --fixed-path --require-farm --quiet",
     "The exit status is the command's."},
    {"status", "[BUILD]", "Show the newest builds, or one build", command_status, 0, 1, "--json"},
    {"watch", "BUILD", "Follow a build to its end", command_watch, 1, 1,
     "--sandbox --json --verbose",
     "The exit status is the build's. Ctrl-C leaves the build running."},
    {"logs", "BUILD", "Print a build's log so far", command_logs, 1, 1, "--json"},
    {"cancel", "BUILD", "Stop a build", command_cancel, 1, 1, ""},
    {"download", "BUILD", "Fetch a build's wheels", command_download, 1, 1, "--out --json"},
    {"recipes", "", "List the recipes", command_recipes, 0, 0, "--json"},
};

static void print_overview(FILE *stream)
{
    fputs("usage: farmctl COMMAND [FLAGS] ...\n\n", stream);
    for (size_t i = 0; i < COUNT_OF(COMMANDS); i++)
        fprintf(stream, "  %-10s %s\n", COMMANDS[i].name, COMMANDS[i].summary);
    fputs("\n`farmctl COMMAND --help` lists a command's flags; `farmctl --version` the version.\n"
          "FARM_COORDINATOR names the farm. Without it, farmctl starts one under FARM_HOME.\n",
          stream);
}

static void print_help(const struct command *command)
{
    printf("usage: farmctl %s [FLAGS] %s\n\n%s.\n", command->name, command->operands,
           command->summary);
    if (command->details)
        puts(command->details);
    putchar('\n');
    options_print_help(command->flags, stdout);
}

static bool check_operands(const struct command *command, const struct strvec *operands,
                           struct error *err)
{
    if (operands->count < command->least)
        return error_set(err, ERROR_INVALID, "farmctl %s needs %s", command->name,
                         command->operands);
    if (operands->count > command->most)
        return error_set(err, ERROR_INVALID, "unexpected argument '%s'",
                         operands->items[command->most]);
    return true;
}

static int run_command(const struct command *command, char *const *words)
{
    struct error err = {0};
    AUTO(options) options = {0};
    bool takes_command_line = command->most == SIZE_MAX;
    if (!options_parse(&options, words, command->flags, takes_command_line, &err) ||
        (!options.help && !check_operands(command, &options.operands, &err))) {
        error_hint(&err, "see `farmctl %s --help`", command->name);
        return terminal_fail(&err);
    }
    if (!options.help)
        return command->run(&options);
    print_help(command);
    return 0;
}

static int dispatch(char *const *words)
{
    if (!words[0] || str_equal(words[0], "--help") || str_equal(words[0], "-h")) {
        print_overview(words[0] ? stdout : stderr);
        return words[0] ? 0 : 2;
    }
    if (str_equal(words[0], "--version")) {
        puts("farmctl " WHEELFARM_VERSION);
        return 0;
    }
    for (size_t i = 0; i < COUNT_OF(COMMANDS); i++)
        if (str_equal(words[0], COMMANDS[i].name))
            return run_command(&COMMANDS[i], words + 1);

    struct error err;
    error_set(&err, ERROR_INVALID, "unknown command '%s'", words[0]);
    error_hint(&err, "see `farmctl --help`");
    return terminal_fail(&err);
}

static void undo_odd_inheritance(void)
{
    signal(SIGCHLD, SIG_DFL); /* were it ignored, we could not wait for our children */
    /* A closed standard descriptor would go to one of our files, and our messages with it. */
    for (int fd = 0; fd < 3; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDONLY) != fd)
            abort();
}

int main(int argc, char **argv)
{
    undo_odd_inheritance();
    int status = dispatch(argv + (argc > 0));
    if (status == 0 && (fflush(stdout) != 0 || ferror(stdout))) {
        struct error err;
        error_set(&err, ERROR_SYSTEM, "standard output could not be written");
        return terminal_fail(&err);
    }
    return status;
}
