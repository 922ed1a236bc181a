/* PLAIT_TEST_FAULTS sets the length of the fault run, and PLAIT_TEST_SEED its first job. */
#include <criterion/criterion.h>

#include "simulator/grow_scenario.h"
#include "simulator/job.h"

TestSuite(simulated_growing, .timeout = 7200);

Test(simulated_growing, under_faults) {
  grow_totals totals = {0};
  uint64_t seed = (uint64_t)number_from("PLAIT_TEST_SEED", 1);
  while (totals.faults < number_from("PLAIT_TEST_FAULTS", 3000)) grow_scenario_run(seed++, &totals);
  cr_log_info(
      "%d faults, %d of newcomers and %d during a vote; %d jobs grew, %d shrank instead, "
      "and %d made a second attempt",
      totals.faults, totals.of_newcomers, totals.during_votes, totals.committed, totals.failed,
      totals.retried);
  cr_assert(totals.faults < 1000 ||
            (totals.during_votes && totals.committed && totals.failed && totals.retried));
}
