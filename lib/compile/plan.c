#include "lib/compile/plan.h"

#include <signal.h>
#include <stdlib.h>

#include "lib/base/mem.h"
#include "lib/base/str.h"

static void step_release(struct step *step)
{
    free(step->tool);
    free(step->arch);
    free(step->cwd);
    strvec_release(&step->argv);
    strvec_release(&step->env);
    strvec_release(&step->outputs);
    for (size_t i = 0; i < step->link_count; i++) {
        free(step->links[i].output);
        free(step->links[i].path);
    }
    free(step->links);
    for (size_t i = 0; i < step->result.file_count; i++)
        free(step->result.files[i].path);
    free(step->result.files);
}

void plan_release(struct plan *plan)
{
    for (size_t i = 0; i < plan->count; i++)
        step_release(&plan->steps[i]);
    free(plan->steps);
    free(plan->source);
    *plan = (struct plan){0};
}

struct step *plan_add(struct plan *plan, const char *tool, const char *arch)
{
    struct step *step = ARRAY_PUSH(plan->steps, plan->count);
    step->tool = xstrdup(tool);
    step->arch = xstrdup(arch);
    return step;
}

void step_add_link(struct step *step, size_t maker, const char *output, const char *name)
{
    *ARRAY_PUSH(step->links, step->link_count) =
        (struct step_link){maker, xstrdup(output), xstrdup(name)};
}

const struct digest *step_output(const struct step *step, const char *path)
{
    for (size_t i = 0; i < step->result.file_count; i++)
        if (str_equal(step->result.files[i].path, path))
            return &step->result.files[i].digest;
    return NULL;
}

bool step_crashed(const struct step *step)
{
    return step->result.status > 128 && step->result.status < 128 + NSIG;
}
