/* The control plane on 256 ranks, of which some die, stop, are cut off or disagree.
 * PLAIT_TEST_FAULTS sets the length of the fault run, and PLAIT_TEST_SEED its first job. */
#include <criterion/criterion.h>
#include <stdlib.h>

#include "simulator/checked_call.h"
#include "simulator/fault_scenario.h"

TestSuite(simulated_faults, .timeout = 7200);

enum { SIZE = 256 };

static void run_faults(int32_t size, int32_t faults) {
  fault_totals totals = {0};
  uint64_t seed = (uint64_t)number_from("PLAIT_TEST_SEED", 1);
  for (; totals.faults < number_from("PLAIT_TEST_FAULTS", faults); seed++)
    fault_scenario_run(size, seed, &totals);
  fault_totals_print(size, &totals);
}

Test(simulated_faults, at_256_ranks) { run_faults(SIZE, 6); }

/* Small jobs are cheap, and their ranks are the numbers that a weak hash would not tell apart. */
Test(simulated_faults, at_6_ranks) { run_faults(6, 6000); }
Test(simulated_faults, at_24_ranks) { run_faults(24, 900); }

Test(simulated_faults, a_timeout_names_only_the_rank_that_never_came) {
  simulated_job *job =
      job_create((job_options){.size = SIZE, .seed = 5, .timeout = 3 * PLAIT_SECOND});
  checked_call *barrier = checked_call_start(job, (call_options){.collective = PLAIT_BARRIER}, 77);
  job_run(job, PLAIT_NEVER);
  for (int32_t rank = 0; rank < SIZE; rank++) {
    plait_control *control = &job->ranks[rank].comm.control;
    int32_t blamed = -1;
    cr_assert(rank == 77 || checked_call_outcome(barrier, rank) == PLAIT_ERR_TIMEOUT);
    cr_assert(plait_control_failed_ranks(control, &blamed, 1) == 1 && blamed == 77);
    cr_assert(strstr(control->error.message, "rank 77 (host 77) never entered"), "%s",
              control->error.message);
  }
  checked_call_free(barrier);
  job_destroy(job);
}

/* Each takes the other for the root, so both wait, and no message is sent that could show it. */
Test(simulated_faults, ranks_that_all_wait_find_their_mismatch) {
  simulated_job *job = job_create((job_options){.size = SIZE, .seed = 6});
  int64_t length = 1;
  float values[SIZE];
  for (int32_t rank = 0; rank < SIZE; rank++) {
    DLTensor tensor = {&values[rank], {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &length, NULL, 0};
    job_collective(job, rank,
                   (plait_arguments){.collective = PLAIT_BROADCAST,
                                     .in = &tensor,
                                     .out = &tensor,
                                     .root = rank == 0 ? 200 : 0});
  }
  plait_time began = job->now;
  job_run(job, PLAIT_NEVER);
  for (int32_t rank = 0; rank < SIZE; rank++) {
    const plait_request *request = job->ranks[rank].requests[0];
    cr_assert_eq(request->status, PLAIT_ERR_MISMATCH);
    cr_assert(strstr(request->message, "root 200") && strstr(request->message, "root 0"), "%s",
              request->message);
    cr_assert_lt(job->ranks[rank].finished - began, PLAIT_SECOND);
  }
  job_destroy(job);
}
