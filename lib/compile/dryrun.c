#include "lib/compile/dryrun.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/mem.h"
#include "lib/base/path.h"
#include "lib/base/str.h"
#include "lib/compile/command.h"
#include "lib/compile/words.h"

static const char *const TOOLS[] = {
    [STAGE_PREPROCESS] = "preprocess",
    [STAGE_DEPFILE] = "depfile",
    [STAGE_CUDAFE] = "cudafe++",
    [STAGE_CICC] = "cicc",
    [STAGE_PTXAS] = "ptxas",
    [STAGE_FATBINARY] = "fatbinary",
    [STAGE_HOST] = "host",
};

const char *stage_tool(const struct stage *stage)
{
    return TOOLS[stage->kind];
}

const char *stage_value(const struct stage *stage, const char *option)
{
    for (size_t i = stage->words.count; i-- > 1;)
        if (str_equal(stage->words.items[i - 1], option))
            return stage->words.items[i];
    return NULL;
}

bool stage_records_folder(const struct stage *stage)
{
    static const char *const options[] = {"-g", "--device-debug", "-lto", "-olto"};
    bool is_device_tool = stage->kind == STAGE_CICC || stage->kind == STAGE_PTXAS;
    for (size_t i = 0; is_device_tool && i < COUNT_OF(options); i++)
        if (strvec_contains(&stage->words, options[i]))
            return true;
    return false;
}

bool stage_records_lines(const struct stage *stage)
{
    return stage->kind == STAGE_CICC && strvec_contains(&stage->words, "-generate-line-info");
}

static char *find_arch(const struct stage *stage)
{
    if (stage->kind == STAGE_CICC)
        return xstrdup(stage_value(stage, "-arch"));
    for (size_t i = 0; i < stage->words.count; i++) {
        const char *named = str_after(stage->words.items[i], "-arch=");
        const char *macro = str_after(stage->words.items[i], "-D__CUDA_ARCH__=");
        if (named && stage->kind == STAGE_PTXAS)
            return xstrdup(named);
        if (macro && macro[0] && stage->kind == STAGE_PREPROCESS)
            return str_format("compute_%.*s", (int)strlen(macro) - 1, macro);
    }
    return NULL;
}

static bool classify(struct stage *stage)
{
    const char *program = stage->words.count ? path_base(stage->words.items[0]) : "";
    for (stage->kind = STAGE_CUDAFE; stage->kind < STAGE_HOST; stage->kind++)
        if (str_equal(program, TOOLS[stage->kind]))
            return true;
    if (strvec_contains(&stage->words, "-E"))
        stage->kind = STAGE_PREPROCESS;
    const char *output = stage_value(stage, "-o");
    return command_is_compiler(program) && output && path_within(output, KEEP_DIR) &&
           str_equal(stage->words.items[stage->words.count - 2], "-o");
}

static bool read_command(struct dryrun *dryrun, const char *line)
{
    struct stage *stage = ARRAY_PUSH(dryrun->stages, dryrun->count);
    if (str_starts(line, "-- Filter Dependencies --")) {
        stage->kind = STAGE_DEPFILE;
        return true;
    }
    /* The one variable that nvcc leaves to the shell. */
    const char *arguments = str_after(line, "\"$CICC_PATH/cicc\"");
    if (arguments)
        strvec_pushf(&stage->words, "%s/cicc", env_get(&dryrun->variables, "CICC_PATH") ?: "");
    if (!words_from_shell(arguments ?: line, &stage->words) || !classify(stage))
        return false;
    stage->arch = find_arch(stage);
    return true;
}

static bool read_line(struct dryrun *dryrun, const char *line)
{
    const char *text = str_after(line, "#$ ");
    if (!text) {
        strbuf_addf(&dryrun->messages, "%s\n", line);
        return dryrun->count == 0;
    }
    size_t length = strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789");
    if (!length || text[length] != '=')
        return read_command(dryrun, text);
    AUTO_FREE char *name = xstrndup(text, length);
    env_set(&dryrun->variables, name, text + length + 1);
    return dryrun->count == 0;
}

bool dryrun_parse(struct dryrun *dryrun, const char *text)
{
    while (*text) {
        size_t length = strcspn(text, "\n");
        AUTO_FREE char *line = xstrndup(text, length);
        if (!read_line(dryrun, line))
            return false;
        text += length + (text[length] == '\n');
    }
    return dryrun->count > 0;
}

void dryrun_release(struct dryrun *dryrun)
{
    for (size_t i = 0; i < dryrun->count; i++) {
        strvec_release(&dryrun->stages[i].words);
        free(dryrun->stages[i].arch);
    }
    free(dryrun->stages);
    strvec_release(&dryrun->variables);
    strbuf_release(&dryrun->messages);
    *dryrun = (struct dryrun){0};
}
