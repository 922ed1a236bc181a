/* One seeded job with faults. One is injected during its creation or its calls, and mostly a second
 * during its shrink. The test fails unless the ranks keep every promise of docs/failures.md. */
#ifndef TESTS_SIMULATOR_FAULT_SCENARIO_H
#define TESTS_SIMULATOR_FAULT_SCENARIO_H

#include "simulator/job.h"

typedef enum { FAULT_KILL, FAULT_STOP, FAULT_PARTITION, FAULT_KINDS } fault_kind;

typedef struct {
  int32_t faults, by_kind[FAULT_KINDS], by_stage[STAGE_COUNT];
  int32_t failed_new_comms; /* jobs in which a new communicator had failed already */
  /* By the first fault: until the last rank's calls had failed, and the longest shrink. They cover
   * the jobs with no second fault but a kill, and for partitions those whose timeout outlasts them.
   */
  plait_time longest_report[FAULT_KINDS], longest_shrink[FAULT_KINDS];
} fault_totals;

void fault_scenario_run(int32_t size, uint64_t seed, fault_totals *totals);
void fault_totals_print(int32_t size, const fault_totals *totals);

#endif
