#include "coordinator/check_place.h"

#include "lib/base/str.h"
#include "lib/recipe/gpu.h"

enum {
    MOST_REASONS = 4
};

const char *check_place_name(const struct check_place *place)
{
    return place->gpu ? place->gpu->uuid : place->worker->hello->name;
}

static bool is_fit(const struct worker *worker, const struct check_wish *wish)
{
    return worker->hello->checks && str_equal(worker->hello->cpu, wish->request->cpu) &&
           (wish->trusted || worker->hello->sandboxed);
}

/* A worker that is being drained still finishes the build that it has. */
static bool is_willing(const struct worker *worker, const struct check_wish *wish)
{
    return worker_takes_work(worker) || worker->id == wish->driver;
}

/* The nearer to where it was built, the less there is to install. */
static int nearness(const struct worker *worker, const struct check_wish *wish)
{
    const char *machine = wish->request->machine;
    return 2 * (machine[0] && str_equal(worker->hello->machine, machine)) +
           (worker->id == wish->driver);
}

static void offer(struct check_place *best, struct check_place place, bool has_room,
                  const struct check_wish *wish)
{
    if (!has_room)
        best->coming = true;
    else if (!best->worker || nearness(place.worker, wish) > nearness(best->worker, wish))
        *best = place;
}

static void add_reason(struct strvec *reasons, const char *text)
{
    if (reasons->count < MOST_REASONS && !strvec_contains(reasons, text))
        strvec_push(reasons, text);
}

struct check_place check_place_on_gpu(struct coordinator *co, const struct check_wish *wish,
                                      struct strvec *why_not)
{
    struct check_place best = {0};
    LIST_EACH (worker, &co->workers, struct worker, link) {
        if (!is_fit(worker, wish))
            continue;
        if (!is_willing(worker, wish)) {
            if (worker->hello->n_gpus)
                add_reason(why_not, "a GPU worker is drained or set aside");
            continue;
        }
        for (size_t i = 0; i < worker->hello->n_gpu_faults; i++)
            add_reason(why_not, worker->hello->gpu_faults[i]);
        for (size_t i = 0; i < worker->hello->n_gpus; i++) {
            const Farm__Gpu *gpu = worker->hello->gpus[i];
            struct error err;
            if (map_has(wish->refused, gpu->uuid))
                add_reason(why_not, map_get(wish->refused, gpu->uuid));
            else if (!gpu_runs(&(struct gpu){gpu->name, gpu->capability, gpu->cuda},
                               &wish->spec->arch, wish->spec->cuda, &err))
                add_reason(why_not, err.message);
            else
                offer(&best, (struct check_place){worker, gpu}, !map_has(wish->busy, gpu->uuid),
                      wish);
        }
    }
    return best;
}

struct check_place check_place_on_cpu(struct coordinator *co, const struct check_wish *wish)
{
    struct check_place best = {0};
    LIST_EACH (worker, &co->workers, struct worker, link) {
        const Farm__WorkerHello *hello = worker->hello;
        unsigned room = hello->drivers ?: hello->n_gpus > 0;
        if (!room || !is_fit(worker, wish) || map_has(wish->refused, hello->name))
            continue;
        if (is_willing(worker, wish))
            offer(&best, (struct check_place){worker}, worker->driving < room, wish);
        else
            best.resting = true;
    }
    return best;
}
