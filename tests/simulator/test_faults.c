/* The control plane on 256 ranks, of which some die, stop, are cut off or disagree.
 * PLAIT_TEST_FAULTS sets the length of the fault run, and PLAIT_TEST_SEED its first job. */
#include <criterion/criterion.h>
#include <stdlib.h>

#include "simulator/ordeal.h"
#include "simulator/trial.h"

TestSuite(simulated_faults, .timeout = 7200);

enum { SIZE = 256 };

static int32_t number_from(const char *variable, int32_t usual) {
  const char *text = getenv(variable);
  return text ? (int32_t)strtol(text, NULL, 10) : usual;
}

static void run_faults(int32_t size, int32_t faults) {
  ordeal_totals totals = {0};
  uint64_t seed = (uint64_t)number_from("PLAIT_TEST_SEED", 1);
  for (; totals.faults < number_from("PLAIT_TEST_FAULTS", faults); seed++)
    ordeal_run(size, seed, &totals);
  ordeal_print(size, &totals);
}

Test(simulated_faults, at_256_ranks) { run_faults(SIZE, 6); }

/* Small jobs are cheap, and their ranks are the numbers that a weak hash would not tell apart. */
Test(simulated_faults, at_6_ranks) { run_faults(6, 6000); }
Test(simulated_faults, at_24_ranks) { run_faults(24, 900); }

Test(simulated_faults, a_timeout_names_only_the_rank_that_never_came) {
  world *w = world_create((world_options){.size = SIZE, .seed = 5, .timeout = 3 * PLAIT_SECOND});
  trial *barrier = trial_start(w, (trial_options){.collective = PLAIT_BARRIER}, 77);
  world_run(w, PLAIT_NEVER);
  for (int32_t rank = 0; rank < SIZE; rank++) {
    plait_monitor *monitor = &w->ranks[rank].comm.monitor;
    int32_t blamed = -1;
    cr_assert(rank == 77 || trial_outcome(barrier, rank) == PLAIT_ERR_TIMEOUT);
    cr_assert(plait_monitor_failed_ranks(monitor, &blamed, 1) == 1 && blamed == 77);
    cr_assert(strstr(monitor->message, "rank 77 (host 77) never entered"), "%s", monitor->message);
  }
  trial_free(barrier);
  world_destroy(w);
}

/* Each takes the other for the root, so both wait, and no message is sent that could show it. */
Test(simulated_faults, ranks_that_all_wait_find_their_mismatch) {
  world *w = world_create((world_options){.size = SIZE, .seed = 6});
  int64_t length = 1;
  float values[SIZE];
  for (int32_t rank = 0; rank < SIZE; rank++) {
    DLTensor tensor = {&values[rank], {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &length, NULL, 0};
    world_collective(w, rank,
                     (plait_arguments){.collective = PLAIT_BROADCAST,
                                       .in = &tensor,
                                       .out = &tensor,
                                       .root = rank == 0 ? 200 : 0});
  }
  plait_time began = w->now;
  world_run(w, PLAIT_NEVER);
  for (int32_t rank = 0; rank < SIZE; rank++) {
    const plait_request *request = w->ranks[rank].requests[0];
    cr_assert_eq(request->status, PLAIT_ERR_MISMATCH);
    cr_assert(strstr(request->message, "root 200") && strstr(request->message, "root 0"), "%s",
              request->message);
    cr_assert_lt(w->ranks[rank].finished - began, PLAIT_SECOND);
  }
  world_destroy(w);
}
