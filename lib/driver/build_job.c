#include "lib/driver/build_job.h"

#include <fcntl.h>
#include <sys/file.h>

#include "lib/base/file.h"
#include "lib/base/path.h"
#include "lib/base/str.h"
#include "lib/base/watchdog.h"
#include "lib/driver/helpers.h"

/* A scratch folder is in use for as long as it is locked. */
static int lock_dir(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0 ? MOVE_FD(fd) : -1;
}

static void sweep(const char *parent)
{
    AUTO(strvec) names = {0};
    struct error ignored;
    dir_list(parent, &names, &ignored);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *path = path_join(parent, names.items[i]);
        AUTO_CLOSE int lock = lock_dir(path);
        if (lock >= 0)
            dir_remove(path, &ignored);
    }
}

static bool make_scratch(struct build_job *job, struct error *err)
{
    AUTO_FREE char *parent = path_join(job->home, "builds");
    /* Held so that nobody sweeps a folder between its making and its locking. */
    AUTO_FREE char *guard_path = str_format("%s.lock", parent);
    AUTO_CLOSE int guard = file_lock(guard_path, true, err);
    if (guard < 0)
        return false;
    sweep(parent);
    if (!(job->scratch = dir_make_temp(parent, "", err)))
        return false;
    watchdog_set_folder(cancel_watchdog(job->options->cancel), job->scratch);
    job->scratch_lock = lock_dir(job->scratch);
    return job->scratch_lock >= 0 || error_errno(err, "locking %s", job->scratch);
}

bool build_job_init(struct build_job *job, const struct build_options *options, struct error *err)
{
    *job = (struct build_job){.options = options, .spec = options->spec, .scratch_lock = -1};
    if (!dir_make(options->home, err))
        return false;
    if (!(job->home = realpath(options->home, NULL)))
        return error_errno(err, "%s", options->home);
    job->helpers = helpers_dir(err);
    return job->helpers && make_scratch(job, err);
}

void supply_release(struct supply *supply)
{
    free(supply->pins);
    free(supply->dir);
    *supply = (struct supply){0};
}

void build_job_release(struct build_job *job)
{
    auto_temp_dir(&job->scratch);
    auto_close(&job->scratch_lock);
    free(job->home);
    free(job->helpers);
    project_release(&job->project);
    toolkit_release(&job->toolkit);
    supply_release(&job->supplied_toolkit);
    supply_release(&job->supplied_compilers);
    supply_release(&job->supplied_python);
    interpreter_release(&job->interpreter);
    host_release(&job->host);
    json_decref(job->lock);
    free(job->environment);
}

void build_job_phase(const struct build_job *job, const char *name)
{
    job->options->farm->report(job->options->farm, "phase", json_pack("{ss}", "name", name));
}
