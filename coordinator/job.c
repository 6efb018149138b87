#include "coordinator/job.h"

#include "coordinator/action.h"
#include "coordinator/message.h"
#include "coordinator/result.h"
#include "coordinator/work.h"
#include "lib/base/clock.h"
#include "lib/base/str.h"

enum {
    JOB_ATTEMPTS = 4,
    JOB_KILLS = 3,
    LEAST_MEMORY_AFTER_KILL = 256 << 20,
};

enum job_state {
    JOB_LOOKING, /* on the pool */
    JOB_QUEUED,
    JOB_RUNNING,
    JOB_COMMITTING, /* on the pool; it keeps its room */
};

struct job {
    struct coordinator *co;
    struct digest action;
    char *tool;
    enum job_state state;
    struct list waiters;
    struct task task;
    unsigned attempts, kills;

    struct lease lease;
    uint64_t lease_id; /* these two describe the latest run, for events */
    char *worker_name;
    struct build *revoked_by; /* held until the worker has answered; no waiter may join */

    struct work work;
    struct change change;
    struct blob_list blobs;
    Reapi__ActionResult *cached;
    uint64_t cached_wall_ms;
    struct call *call;
    const Farm__StepCompletion *completion;
};

static struct waiter *first_waiter(const struct job *job)
{
    return LIST_HEAD_OF(&job->waiters, struct waiter, link);
}

static void job_free(struct job *job)
{
    if (job->revoked_by)
        build_unhold(job->revoked_by);
    else
        map_remove(&job->co->jobs, job->action.hex);
    scheduler_remove(&job->co->scheduler, &job->task);
    blob_list_release(&job->blobs);
    message_free(job->cached);
    free(job->worker_name);
    free(job->tool);
    free(job);
}

static json_t *json_count(uint64_t count)
{
    return json_integer(count < INT64_MAX ? (json_int_t)count : INT64_MAX);
}

/* Takes over `more`. */
static void announce(const struct waiter *waiter, const char *type, json_t *more)
{
    const Farm__Step *step = waiter->plan->steps[waiter->index];
    json_t *data =
        json_pack("{sososososo}", "plan", json_count(waiter->plan->id->plan), "step",
                  json_count(waiter->index), "source", json_text(waiter->plan->source), "tool",
                  json_text(step->tool), "arch", json_text(step->arch[0] ? step->arch : NULL));
    json_object_update_new(data, more);
    journal_add(&waiter->build->journal, type, data);
}

static void announce_start(struct job *job)
{
    struct waiter *waiter = first_waiter(job);
    waiter->started = true;
    announce(waiter, "step_started",
             json_pack("{soso}", "worker", json_text(job->worker_name), "lease",
                       json_count(job->lease_id)));
}

static void announce_stop(struct waiter *waiter, const char *reason)
{
    if (waiter && waiter->started) {
        waiter->started = false;
        announce(waiter, "step_stopped", json_pack("{ss}", "reason", reason));
    }
}

static void announce_result(const struct job *job, const struct waiter *waiter,
                            const Farm__StepResult *result)
{
    struct digest_text action = digest_text(&job->action);
    json_t *more = json_pack("{sssbsi}", "action", action.text, "cached", result->cached, "status",
                             result->result->exit_code);
    if (!result->cached)
        json_object_update_new(more, json_pack("{sosososo}", "worker", json_text(job->worker_name),
                                               "wall_ms", json_count(result->wall_ms), "cpu_ms",
                                               json_count(job->completion->cpu_ms), "peak_bytes",
                                               json_count(job->completion->peak_bytes)));
    announce(waiter, "step_finished", more);
}

/* With a result or a failure. Telling one waiter may make others leave. */
static void conclude(struct job *job, const Reapi__ActionResult *result, uint64_t wall_ms,
                     const struct error *failure)
{
    Reapi__Digest action = wire_digest(&job->action);
    Farm__StepResult message = FARM__STEP_RESULT__INIT;
    message.result = (Reapi__ActionResult *)result;
    message.action = &action;
    message.wall_ms = wall_ms;
    job->state = JOB_COMMITTING;
    for (struct waiter *waiter; (waiter = first_waiter(job));) {
        list_remove(&job->waiters, &waiter->link);
        waiter->job = NULL;
        message.cached = !waiter->started;
        if (result)
            announce_result(job, waiter, &message);
        waiter->ended(waiter, result ? &message : NULL, failure);
    }
    job_free(job);
}

static void enqueue(struct job *job, uint64_t memory)
{
    scheduler_remove(&job->co->scheduler, &job->task);
    job->state = JOB_QUEUED;
    job->task.expected = false;
    job->task.memory = memory;
    scheduler_add(&job->co->scheduler, &job->task);
}

static void retry(struct job *job, const struct error *why)
{
    announce_stop(first_waiter(job), "lost");
    if (job->waiters.first && (job->co->stopping || ++job->attempts < JOB_ATTEMPTS)) {
        enqueue(job, job->task.memory);
        return;
    }
    struct error err;
    error_set(&err, ERROR_SYSTEM, "%s could not be run in %d attempts", job->tool, JOB_ATTEMPTS);
    error_cause(&err, "%s%s%s", why->message, why->cause[0] ? ": " : "", why->cause);
    error_hint(&err, "%s", why->hint);
    conclude(job, NULL, 0, &err);
}

static void retry_with_more_memory(struct job *job)
{
    announce_stop(first_waiter(job), "killed");
    uint64_t memory = job->task.memory;
    if (job->completion->peak_bytes > memory)
        memory = job->completion->peak_bytes;
    if (job->waiters.first && ++job->kills <= JOB_KILLS) {
        memory = memory > UINT64_MAX / 2 ? UINT64_MAX : 2 * memory;
        enqueue(job, memory > LEAST_MEMORY_AFTER_KILL ? memory : LEAST_MEMORY_AFTER_KILL);
        return;
    }
    struct error err;
    error_set(&err, ERROR_SYSTEM, "%s was killed %u times", job->tool, job->kills);
    error_cause(&err, "most likely it ran out of memory, last with room for %llu MiB on worker %s",
                (unsigned long long)(job->task.memory_taken >> 20), job->worker_name);
    error_hint(&err, "add a worker with more memory");
    conclude(job, NULL, 0, &err);
}

static void on_lease_lost(struct lease *lease, const struct error *why)
{
    retry(CONTAINER_OF(lease, struct job, lease), why);
}

/* Only a miss stores the action, so a hit costs no sync. */
static bool look_up(struct work *work, struct error *err)
{
    struct job *job = CONTAINER_OF(work, struct job, work);
    return result_look_up(job->co, &job->action, &job->cached, &job->cached_wall_ms, err) &&
           (job->cached || store_put(job->co->store, &job->blobs, err));
}

static void on_looked_up(struct work *work, const struct error *failure)
{
    struct job *job = CONTAINER_OF(work, struct job, work);
    blob_list_release(&job->blobs);
    if (job->cached)
        result_touch(job->co, &job->action);
    if (job->cached || failure || !job->waiters.first)
        conclude(job, job->cached, job->cached_wall_ms, failure);
    else
        enqueue(job, job->task.memory);
}

static struct job *job_new(const struct waiter *waiter, const struct digest *action,
                           struct blob_list *blobs)
{
    struct coordinator *co = waiter->build->co;
    const Farm__Step *step = waiter->plan->steps[waiter->index];
    struct job *job = NEW(struct job);
    *job = (struct job){
        .co = co,
        .action = *action,
        .tool = xstrdup(step->tool),
        .task = action_task(step),
        .lease = {LEASE_STEP, on_lease_lost},
        .blobs = *blobs,
    };
    *blobs = (struct blob_list){0};
    job->task.rank = waiter->rank;
    job->task.expected = true;
    scheduler_add(&co->scheduler, &job->task);
    map_put(&co->jobs, action->hex, job);
    work_start(&co->loop, &job->work, look_up, on_looked_up);
    return job;
}

void job_wait(struct waiter *waiter, const struct digest *action, struct blob_list *blobs)
{
    struct job *job = map_get(&waiter->build->co->jobs, action->hex);
    waiter->job = job ? job : job_new(waiter, action, blobs);
    blob_list_release(blobs);
    list_append(&waiter->job->waiters, &waiter->link);
    job_promote(waiter);
}

void job_promote(struct waiter *waiter)
{
    struct job *job = waiter->job;
    if (job && rank_before(&waiter->rank, &job->task.rank))
        scheduler_set_rank(&job->co->scheduler, &job->task, waiter->rank);
}

static void demote(struct job *job)
{
    struct rank best = first_waiter(job)->rank;
    LIST_EACH (waiter, &job->waiters, struct waiter, link)
        if (rank_before(&waiter->rank, &best))
            best = waiter->rank;
    scheduler_set_rank(&job->co->scheduler, &job->task, best);
}

void job_leave(struct waiter *waiter)
{
    struct job *job = MOVE(waiter->job);
    if (!job)
        return;
    bool started = waiter->started;
    announce_stop(waiter, "cancelled");
    list_remove(&job->waiters, &waiter->link);
    if (job->waiters.first) {
        if (started)
            announce_start(job);
        if (!rank_before(&job->task.rank, &waiter->rank))
            demote(job);
    } else if (job->state == JOB_QUEUED) {
        job_free(job);
    } else if (job->state == JOB_RUNNING) {
        map_remove(&job->co->jobs, job->action.hex);
        job->revoked_by = waiter->build;
        build_hold(waiter->build);
        lease_revoke(&job->lease);
    }
}

static void start(struct job *job, struct worker *worker)
{
    job->state = JOB_RUNNING;
    lease_grant(job->co, &job->lease, worker);
    job->lease_id = job->lease.id;
    free(job->worker_name);
    job->worker_name = xstrdup(worker->hello->name);
    announce_start(job);

    Reapi__Digest action = wire_digest(&job->action);
    Farm__RunStep run = FARM__RUN_STEP__INIT;
    run.lease = job->lease.id;
    run.action = &action;
    run.memory_bytes = job->task.memory_taken;
    Farm__Order order = FARM__ORDER__INIT;
    order.order_case = FARM__ORDER__ORDER_RUN_STEP;
    order.run_step = &run;
    call_write(worker->call, &order);
}

void jobs_dispatch(struct coordinator *co)
{
    for (struct task *task; (task = scheduler_next(&co->scheduler));)
        start(CONTAINER_OF(task, struct job, task), CONTAINER_OF(task->node, struct worker, node));
}

static bool write_result(struct change *change, struct sql *sql, struct error *err)
{
    struct job *job = CONTAINER_OF(change, struct job, change);
    return result_write(sql, &job->action, job->tool, job->completion, clock_wall_ms(), err);
}

static void on_committed(struct change *change, const struct error *failure)
{
    struct job *job = CONTAINER_OF(change, struct job, change);
    struct call *call = job->call;
    conclude(job, failure ? NULL : job->completion->result, job->completion->wall_ms, failure);
    call_conclude(call, NULL, failure);
}

static bool check_result(struct work *work, struct error *err)
{
    struct job *job = CONTAINER_OF(work, struct job, work);
    return result_check(job->co->store, job->completion->result, err);
}

static void on_result_checked(struct work *work, const struct error *failure)
{
    struct job *job = CONTAINER_OF(work, struct job, work);
    if (failure) {
        call_fail(job->call, failure);
        retry(job, failure);
    } else if (job->completion->result->exit_code != 0) {
        on_committed(&job->change, NULL);
    } else {
        job->change = (struct change){.write = write_result, .done = on_committed};
        database_change(job->co->database, &job->change);
    }
}

void handle_complete_step(void *context, struct call *call, const void *request)
{
    struct coordinator *co = context;
    const Farm__StepCompletion *completion = request;
    struct lease *lease = lease_find(co, LEASE_STEP, completion->lease);
    if (!lease || lease->worker->id != completion->worker) {
        lease_refuse(call);
        return;
    }
    struct job *job = CONTAINER_OF(lease, struct job, lease);
    lease_end(co, lease);
    job->state = JOB_COMMITTING;
    job->task.expected = true; /* if its worker leaves meanwhile, it must not start elsewhere */
    job->call = call;
    job->completion = completion;
    if (completion->killed) {
        retry_with_more_memory(job);
    } else if (completion->result && !completion->failure) {
        work_start(&co->loop, &job->work, check_result, on_result_checked);
        return;
    } else {
        struct error why;
        error_set(&why, ERROR_SYSTEM, "it sent no result");
        if (completion->failure)
            wire_failure_read(completion->failure, &why);
        error_wrap(&why, "worker %s", job->worker_name);
        retry(job, &why);
    }
    call_conclude(call, NULL, NULL);
}
