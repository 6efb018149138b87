#include "lib/driver/pythons.h"

#include <limits.h>

#include "lib/base/file.h"
#include "lib/base/mem.h"
#include "lib/base/str.h"
#include "lib/driver/cross.h"
#include "lib/driver/cross_python.h"
#include "lib/driver/installer.h"

bool pythons_try(struct build_job *job, const char *path, const char *version)
{
    struct error ignored;
    return path && !is_cross(job) && file_exists(path) &&
           interpreter_probe(job->helpers, path, job->options->cancel, &job->interpreter,
                             &ignored) &&
           str_equal(job->interpreter.version, version);
}

static bool find_own(struct build_job *job, const char *version, struct error *err)
{
    struct cancel *cancel = job->options->cancel;
    AUTO_FREE char *path = installer_find_python(version, cancel, err);
    return path && interpreter_probe(job->helpers, path, cancel, &job->interpreter, err);
}

bool pythons_find(struct build_job *job, const char *version, struct error *err)
{
    if (!is_cross(job))
        return find_own(job, version, err);
    /* Where there is a choice, both CPU types get the same. */
    bool open = !version || version[0] == '>';
    if (open && !find_own(job, version, err))
        return false;
    AUTO_FREE char *chosen = xstrdup(open ? job->interpreter.version : version);
    return cross_python_supply(job, chosen, err);
}

static char *note_path(const struct build_job *job, const char *version)
{
    return str_format("%s/python-%.*s", job->home, (int)strspn(version, "0123456789.t"), version);
}

void pythons_note(const struct build_job *job)
{
    if (is_cross(job))
        return;
    AUTO_FREE char *path = note_path(job, job->interpreter.version);
    const char *executable = job->interpreter.executable;
    struct error ignored;
    file_write(path, executable, strlen(executable), 0644, &ignored);
}

bool pythons_try_noted(struct build_job *job, const char *version)
{
    AUTO_FREE char *path = version ? note_path(job, version) : NULL;
    AUTO(strbuf) noted = {0};
    struct error ignored;
    return path && file_read(path, PATH_MAX, &noted, &ignored) &&
           pythons_try(job, strbuf_str(&noted), version);
}
