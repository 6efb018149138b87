#include "lib/driver/interpreter.h"

#include "lib/base/mem.h"
#include "lib/base/path.h"
#include "lib/base/process.h"
#include "lib/base/str.h"

void interpreter_release(struct interpreter *interpreter)
{
    free(interpreter->executable);
    free(interpreter->version);
    free(interpreter->release);
    strvec_release(&interpreter->folders);
    free(interpreter->user_base);
    *interpreter = (struct interpreter){0};
}

static json_t *parse_answer(struct process *python, struct error *err)
{
    AUTO_FREE char *text = strbuf_detach(&python->out);
    const char *line = strrchr(str_trim(text), '\n');
    AUTO_JSON *answer = json_parse(line ? line : str_trim(text), err);
    if (json_get_string(answer, "executable") && json_get_string(answer, "version") &&
        json_get_string(answer, "release"))
        return MOVE(answer);
    error_set(err, ERROR_INVALID, "it did not describe itself");
    return NULL;
}

/* `flags` are the interpreter's; `arguments`, which may be NULL, follow the mode. */
static json_t *ask(const char *helpers, const char *path, const char *flags, const char *mode,
                   const struct strvec *arguments, struct cancel *cancel, struct error *err)
{
    AUTO(process) python = {.cwd = "/", .cancel = cancel};
    AUTO_FREE char *script = path_join(helpers, "probe.py");
    STRVEC_PUSH(&python.argv, path, flags, script, mode);
    if (arguments)
        strvec_extend(&python.argv, arguments);
    json_t *answer = process_check(&python, err) ? parse_answer(&python, err) : NULL;
    if (!answer && err->kind != ERROR_CANCELLED) {
        error_retitle(err, ERROR_INVALID, "%s is not a working Python interpreter", path);
        error_hint(err, "builds need Python 3.9 or later");
    }
    return answer;
}

static void take_description(const json_t *answer, struct interpreter *interpreter)
{
    interpreter_release(interpreter);
    interpreter->executable = xstrdup(json_get_string(answer, "executable"));
    interpreter->version = xstrdup(json_get_string(answer, "version"));
    interpreter->release = xstrdup(json_get_string(answer, "release"));
    interpreter->user_base = xstrdup(json_get_string(answer, "user_base"));
    json_get_strings(answer, "folders", &interpreter->folders);
}

bool interpreter_probe(const char *helpers, const char *path, struct cancel *cancel,
                       struct interpreter *interpreter, struct error *err)
{
    AUTO_JSON *answer = ask(helpers, path, "-ISB", "interpreter", NULL, cancel, err);
    if (!answer)
        return false;
    /* The path was a launcher, or led through a virtual environment: ask what is behind it. */
    AUTO_FREE char *real = realpath(json_get_string(answer, "executable"), NULL);
    if (real && !str_equal(real, json_get_string(answer, "executable"))) {
        json_decref(answer);
        if (!(answer = ask(helpers, real, "-ISB", "interpreter", NULL, cancel, err)))
            return false;
    }
    take_description(answer, interpreter);
    return true;
}

json_t *interpreter_probe_packages(const char *helpers, const char *path,
                                   const struct strvec *requirements, struct cancel *cancel,
                                   struct interpreter *interpreter, struct error *err)
{
    AUTO_JSON *answer = ask(helpers, path, "-EB", "packages", requirements, cancel, err);
    if (!answer)
        return NULL;
    take_description(answer, interpreter);

    AUTO(strvec) missing = {0};
    json_get_strings(answer, "missing", &missing);
    if (!missing.count)
        return json_pack("{sO?sO?}", "torch", json_object_get(answer, "torch"), "distributions",
                         json_object_get(answer, "distributions"));
    AUTO_FREE char *list = strvec_join(&missing, ", ");
    error_set(err, ERROR_INVALID, "%s lacks build requirements: %s", path, list);
    error_cause(err, "--like builds with that interpreter's own packages, and installs nothing");
    error_hint(err, "install them there, or leave out --like");
    return NULL;
}

json_t *interpreter_probe_torch(const char *helpers, const struct interpreter *interpreter,
                                const char *site, struct cancel *cancel, struct error *err)
{
    AUTO(strvec) folders = {0};
    strvec_push(&folders, site);
    AUTO_JSON *answer =
        ask(helpers, interpreter->executable, "-ISB", "torch", &folders, cancel, err);
    return answer ? json_pack("O?", json_object_get(answer, "torch")) : NULL;
}
