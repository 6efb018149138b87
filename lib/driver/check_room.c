#include "lib/driver/check_room.h"

#include <errno.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/mem.h"
#include "lib/base/path.h"
#include "lib/base/str.h"
#include "lib/driver/environment.h"
#include "lib/driver/helpers.h"
#include "lib/driver/limited.h"
#include "lib/driver/packing.h"

#define SEEN_WHEEL "/wf/wheel"
#define SEEN_HOME "/wf/home"

static bool is_sandboxed(const struct check_room *room)
{
    return room->job->options->sandboxed;
}

static void add_mounts(struct check_room *room, const char *tmp)
{
    const struct build_job *job = room->job;
    /* First, since an interpreter may be shown below it. */
    sandbox_add(&room->sandbox, MOUNT_WRITE, tmp, "/tmp");
    sandbox_extend(&room->sandbox, &job->host.mounts);
    sandbox_add(&room->sandbox, MOUNT_WRITE, tmp, SEEN_HOME);
    sandbox_add(&room->sandbox, MOUNT_WRITE, room->site, SEEN_WHEEL);
    sandbox_add(&room->sandbox, MOUNT_READ, job->helpers, SEEN_HELPERS);
    if (job->environment)
        environment_mount(job->environment, &room->sandbox);
}

void check_room_init(struct check_room *room, const struct build_job *job, const struct gpus *gpus,
                     const struct gpu_device *device)
{
    *room = (struct check_room){job, path_join(job->scratch, "wheel")};
    AUTO_FREE char *tmp = path_join(job->scratch, "tmp");
    AUTO_FREE char *path = strvec_join(&job->host.path, ":");
    add_mounts(room, tmp);
    STRVEC_PUSH(&room->env, "LC_ALL=C.UTF-8", "PYTHONUNBUFFERED=1", "PYTHONFAULTHANDLER=1",
                "PYTHONDONTWRITEBYTECODE=1", "CUDA_VISIBLE_DEVICES=");
    env_set(&room->env, "PATH", path);
    env_set(&room->env, "HOME", is_sandboxed(room) ? SEEN_HOME : tmp);
    env_set(&room->env, "TMPDIR", is_sandboxed(room) ? SEEN_HOME : tmp);
    env_set(&room->env, "PYTHONPATH", is_sandboxed(room) ? SEEN_WHEEL : room->site);
    env_set(&room->env, "PYTHONUSERBASE", job->interpreter.user_base);
    if (device)
        gpus_expose(gpus, device, is_sandboxed(room) ? &room->sandbox : NULL, &room->env);
}

void check_room_release(struct check_room *room)
{
    free(room->site);
    sandbox_release(&room->sandbox);
    strvec_release(&room->env);
}

/* A binary's search path may lead to its neighbours, as $ORIGIN/../torch/lib does. */
static bool link_neighbours(const struct check_room *room, const char *dir, struct error *err)
{
    AUTO(strvec) names = {0};
    if (!dir_list(dir, &names, err))
        return false;
    const char *seen = room->job->environment && is_sandboxed(room) ? SEEN_SITE : dir;
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *libraries = str_format("%s/%s/lib", dir, names.items[i]);
        AUTO_FREE char *target = path_join(seen, names.items[i]);
        AUTO_FREE char *link = path_join(room->site, names.items[i]);
        bool wanted = dir_exists(libraries) || str_equal(names.items[i], "nvidia") ||
                      str_ends(names.items[i], "libs");
        if (wanted && symlink(target, link) != 0 && errno != EEXIST)
            return error_errno(err, "making %s", link);
    }
    return true;
}

bool check_room_fill(struct check_room *room, struct error *err)
{
    const struct build_job *job = room->job;
    AUTO(strvec) dirs = {0};
    if (job->environment || job->spec->like)
        packing_list_package_dirs(job, &dirs);
    for (size_t i = 0; i < dirs.count; i++)
        if (!link_neighbours(room, dirs.items[i], err))
            return false;
    AUTO_FREE char *tmp = path_join(job->scratch, "tmp");
    return dir_make(tmp, err);
}

bool check_room_run(const struct check_room *room, const char *mode, const char *input, int64_t ms,
                    struct process *python, bool *late, struct error *err)
{
    const struct build_job *job = room->job;
    AUTO(strbuf) text = {0};
    strbuf_add_str(&text, input);
    *python = (struct process){.env = &room->env,
                               .cwd = env_get(&room->env, "HOME"),
                               .input = &text,
                               .cancel = job->options->cancel};
    if (job->environment)
        strvec_pushf(&python->argv, "%s/bin/python",
                     is_sandboxed(room) ? SEEN_ENV : job->environment);
    else
        strvec_push(&python->argv, job->interpreter.executable);
    if (!job->environment && !job->spec->like)
        strvec_push(&python->argv, "-S"); /* without the packages of the machine's Python */
    strvec_pushf(&python->argv, "%s/checker.py", is_sandboxed(room) ? SEEN_HELPERS : job->helpers);
    strvec_push(&python->argv, mode);
    bool ok = limited_run(is_sandboxed(room) ? &room->sandbox : NULL, python, ms, late, err);
    python->input = NULL;
    return ok;
}
