#include "coordinator/tier/tier.h"

#include <curl/curl.h>
#include <unistd.h>

#include "coordinator/build.h"
#include "coordinator/entries.h"
#include "coordinator/tier/objects.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/path.h"
#include "lib/base/str.h"
#include "lib/publish/remote.h"
#include "lib/rpc/message.h"

enum {
    WRITERS = 8,
    READERS = TIER_THREADS - WRITERS,
    FIRST_REST_LEASES = 3,
    REST_DOUBLINGS = 4,
    REMEMBERED_MS = 3600 * 1000, /* the bucket's own rules may remove an object */
};

/* A fetch, a share, or with neither a probe: a look-up that no build waits for. */
struct errand {
    struct coordinator *co;
    struct tier_lane *lane;
    struct tier_fetch *fetch;
    Farm__Entry *entry;
    struct build *build;
    struct link link;

    struct work work;
    struct objects objects;
    Farm__EntryList *found;
    struct change change;
};

bool tier_open(struct coordinator *co, struct error *err)
{
    struct tier *tier = &co->tier;
    const char *url = co->options->s3;
    if (!url)
        return true;
    if (!bucket_open(&tier->bucket, str_after(url, "s3://") ?: "", err))
        return error_wrap(err, "the shared cache (--s3 or FARM_S3)");
    tier->present = memory_of_blobs_new();
    tier->scratch = path_join(co->options->home, "s3");
    return dir_remove(tier->scratch, err) && dir_make(tier->scratch, err);
}

void tier_stop(struct tier *tier)
{
    cancel_fire(&tier->stop);
}

void tier_release(struct tier *tier)
{
    for (size_t i = 0; i < tier->connection_count; i++)
        curl_easy_cleanup(tier->connections[i]);
    free(tier->connections);
    memory_of_blobs_free(tier->present);
    free(tier->scratch);
    bucket_release(&tier->bucket);
}

/* After a failure, only a probe's success lets builds wait for the bucket again. */
bool tier_reads(const struct coordinator *co)
{
    return co->options->s3 && !co->stopping && !co->tier.reads.failures;
}

bool tier_writes(const struct coordinator *co)
{
    return tier_reads(co) && !co->options->s3_read_only && !co->tier.writes.rest_ms;
}

static void tell(const struct tier *tier, struct build *build)
{
    trouble_tell(&tier->reads.trouble, build);
    trouble_tell(&tier->writes.trouble, build);
}

static void raise_for_all(struct coordinator *co, struct trouble *trouble, struct error *what)
{
    remote_withhold(&co->tier.bucket.secrets, what);
    trouble_raise(trouble, what);
    LIST_EACH (build, &co->builds, struct build, link)
        trouble_tell(trouble, build);
}

static void note_refusal(struct coordinator *co, struct tier_lane *lane, const struct error *why)
{
    struct tier *tier = &co->tier;
    if (why->kind == ERROR_UNAVAILABLE)
        lane = &tier->reads;
    if (lane->rest_ms)
        return;
    lane->rest_ms = FIRST_REST_LEASES * co->options->lease_ms
                    << (lane->failures < REST_DOUBLINGS ? lane->failures : REST_DOUBLINGS);
    lane->failures++;
    struct error what;
    error_set(&what, ERROR_SYSTEM, "the shared cache %s cannot be %s; builds go on",
              co->options->s3, lane == &tier->reads ? "used" : "written to");
    error_cause(&what, "%s", error_line(why).text);
    if (lane == &tier->writes)
        error_hint(&what, "give keys with s3:PutObject, or set FARM_S3_READ_ONLY=1");
    else
        error_hint(&what, "%s", why->hint[0] ? why->hint : "check AWS_ENDPOINT_URL and AWS_REGION");
    raise_for_all(co, &lane->trouble, &what);
}

static void note_outcome(struct errand *errand, const struct error *failure)
{
    struct coordinator *co = errand->co;
    struct tier_lane *lane = errand->lane;
    if (errand->objects.damage.kind != ERROR_NONE) {
        struct error what = errand->objects.damage;
        error_retitle(&what, ERROR_CORRUPT, "the shared cache %s holds damaged objects",
                      co->options->s3);
        error_hint(&what, "they are not used, and a build that may write replaces them");
        raise_for_all(co, &co->tier.damage, &what);
    }
    if (errand->objects.refused) {
        note_refusal(co, lane, failure);
    } else if (failure && failure->kind != ERROR_CANCELLED) {
        log_warning("the shared cache misses an entry: %s", error_line(failure).text);
    } else if (!failure && lane->failures && !lane->rest_ms) {
        log_info("the shared cache works again");
        lane->failures = 0;
        trouble_clear(&lane->trouble);
    }
}

static void errand_end(struct errand *errand, bool found)
{
    if (errand->fetch)
        errand->fetch->done(errand->fetch->context, found);
    if (errand->build) {
        tell(&errand->co->tier, errand->build);
        build_unhold(errand->build);
    }
    message_free(errand->entry);
    message_free(errand->found);
    free(errand);
}

static bool write_found(struct change *change, struct sql *sql, struct error *err)
{
    const Farm__EntryList *found = CONTAINER_OF(change, struct errand, change)->found;
    for (size_t i = found->n_entries; i--;) {
        found->entries[i]->used_ms = clock_wall_ms();
        if (!entry_write(sql, found->entries[i], err))
            return false;
    }
    return true;
}

static void on_found_written(struct change *change, const struct error *failure)
{
    errand_end(CONTAINER_OF(change, struct errand, change), !failure);
}

static bool is_wanted(const struct errand *errand)
{
    return errand->entry ? tier_writes(errand->co) : !errand->fetch || tier_reads(errand->co);
}

static bool run(struct work *work, struct error *err)
{
    struct errand *errand = CONTAINER_OF(work, struct errand, work);
    struct objects *objects = &errand->objects;
    if (!objects->temp_path)
        return error_set(err, ERROR_CANCELLED, "the bucket is resting");
    const struct tier_fetch *fetch =
        errand->fetch ?: &(struct tier_fetch){"probe", digest_of("", 0)};
    bool ok = errand->entry
                  ? objects_share(objects, errand->entry, err)
                  : (errand->found = objects_fetch(objects, fetch->kind, &fetch->key, err)) != NULL;
    unlink(objects->temp_path);
    return ok;
}

static void start_waiting(struct coordinator *co, struct tier_lane *lane);

static void on_done(struct work *work, const struct error *failure)
{
    struct errand *errand = CONTAINER_OF(work, struct errand, work);
    struct coordinator *co = errand->co;
    *ARRAY_PUSH(co->tier.connections, co->tier.connection_count) = errand->objects.connection;
    free((char *)errand->objects.temp_path);
    note_outcome(errand, failure);
    errand->lane->running--;
    start_waiting(co, errand->lane);
    if (errand->fetch && errand->found && errand->found->n_entries) {
        errand->change = (struct change){.write = write_found, .done = on_found_written};
        database_change(co->database, &errand->change);
    } else {
        errand_end(errand, false);
    }
}

/* One that is no longer wanted takes the same way, and fails at once. */
static void start_waiting(struct coordinator *co, struct tier_lane *lane)
{
    struct tier *tier = &co->tier;
    while (lane->waiting.first && lane->running < (lane == &tier->reads ? READERS : WRITERS)) {
        struct errand *errand = LIST_HEAD_OF(&lane->waiting, struct errand, link);
        list_remove(&lane->waiting, &errand->link);
        lane->running++;
        errand->objects = (struct objects){
            &tier->bucket,
            co->store,
            tier->present,
            tier->connection_count ? tier->connections[--tier->connection_count] : curl_easy_init(),
            is_wanted(errand) ? str_format("%s/%s", tier->scratch, id_key(++tier->errands).text)
                              : NULL,
            &tier->stop,
        };
        work_start(&co->loop, &errand->work, run, on_done);
    }
}

static void add(struct errand errand)
{
    struct errand *copy = NEW(struct errand);
    *copy = errand;
    list_append(&errand.lane->waiting, &copy->link);
    start_waiting(errand.co, errand.lane);
}

void tier_fetch(struct coordinator *co, struct tier_fetch *fetch)
{
    add((struct errand){co, &co->tier.reads, fetch});
}

void tier_share(struct coordinator *co, struct build *build, Farm__Entry *entry)
{
    if (build && build->journal.finished_ms)
        build = NULL;
    if (build)
        build_hold(build);
    add((struct errand){co, &co->tier.writes, .entry = entry, .build = build});
}

static void rest(struct tier_lane *lane, uint64_t elapsed_ms)
{
    lane->rest_ms -= elapsed_ms < lane->rest_ms ? elapsed_ms : lane->rest_ms;
}

void tier_tick(struct coordinator *co, uint64_t elapsed_ms)
{
    struct tier *tier = &co->tier;
    if (!co->options->s3)
        return;
    LIST_EACH (build, &co->builds, struct build, link)
        tell(tier, build);
    rest(&tier->reads, elapsed_ms);
    rest(&tier->writes, elapsed_ms);
    if (tier->reads.failures && !tier->reads.rest_ms && !tier->reads.running)
        add((struct errand){co, &tier->reads});
    if ((tier->age_ms += elapsed_ms) >= REMEMBERED_MS) {
        tier->age_ms = 0;
        memory_of_blobs_clear(tier->present);
    }
}
