/* One seeded job under fire. A fault strikes its creation or its calls, and mostly a second one its
 * shrink. The test fails unless the ranks keep every promise of docs/failures.md. */
#ifndef TESTS_SIMULATOR_ORDEAL_H
#define TESTS_SIMULATOR_ORDEAL_H

#include "simulator/world.h"

typedef enum { FAULT_KILL, FAULT_STOP, FAULT_CUT, FAULT_KINDS } fault_kind;

typedef struct {
  int32_t faults, by_kind[FAULT_KINDS], by_stage[STAGE_COUNT];
  int32_t stillborn; /* jobs in which a new communicator had failed already */
  /* By the first fault: until the last rank's calls had failed, and the longest shrink. They cover
   * the jobs with no second fault but a kill, and for cuts those whose timeout outlasts them. */
  plait_time longest_report[FAULT_KINDS], longest_shrink[FAULT_KINDS];
} ordeal_totals;

void ordeal_run(int32_t size, uint64_t seed, ordeal_totals *totals);
void ordeal_print(int32_t size, const ordeal_totals *totals);

#endif
