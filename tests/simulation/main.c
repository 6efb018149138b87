/* `simulation [COUNT [FIRST]]` runs that many seeds. FARM_TEST_SEEDS also sets the count. */
#include <inttypes.h>

#include "lib/base/str.h"
#include "tests/simulation/rules.h"

enum {
    DEFAULT_SEEDS = 300,
    TIME_LIMIT_MS = 24 * 3600 * 1000,
};

struct tally {
    uint64_t faults, done, given_up, twins, kills;
};

static void run_seed(uint64_t seed, struct tally *tally)
{
    AUTO(scenario) scenario;
    scenario_init(&scenario, seed);
    struct world *world = &scenario.world;
    world->observer = RULES;
    rules_check_end(world, world_run(world, TIME_LIMIT_MS));
    tally->faults += scenario.faults;
    tally->twins += world->twins;
    tally->kills += world->kills;
    for (size_t i = 0; i < world->build_count; i++) {
        for (size_t j = 0; j < world->builds[i].count; j++) {
            tally->done += world->builds[i].steps[j].state == SIM_DONE;
            tally->given_up += world->builds[i].steps[j].state == SIM_GIVEN_UP;
        }
    }
}

int main(int argc, char **argv)
{
    const char *count_text = argc > 1 ? argv[1] : getenv("FARM_TEST_SEEDS");
    uint64_t count = DEFAULT_SEEDS, first = 1;
    if (argc > 3 || (count_text && !str_to_u64(count_text, &count)) ||
        (argc > 2 && !str_to_u64(argv[2], &first))) {
        fputs("usage: simulation [COUNT [FIRST]], with whole numbers\n", stderr);
        return 2;
    }
    struct tally tally = {0};
    for (uint64_t i = 0; i < count; i++)
        run_seed(first + i, &tally);
    printf("%" PRIu64 " seeds kept every rule: %" PRIu64 " faults, %" PRIu64 " steps done, %" PRIu64
           " doubled, %" PRIu64 " killed, %" PRIu64 " given up\n",
           count, tally.faults, tally.done, tally.twins, tally.kills, tally.given_up);
    if (count >= DEFAULT_SEEDS && !(tally.twins && tally.kills && tally.given_up)) {
        fputs("the scenarios no longer reach every rule\n", stderr);
        return 1;
    }
    return 0;
}
