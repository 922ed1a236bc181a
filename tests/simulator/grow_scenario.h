/* A simulated job that grows while its members and newcomers die or stop. */
#ifndef TESTS_SIMULATOR_GROW_SCENARIO_H
#define TESTS_SIMULATOR_GROW_SCENARIO_H

#include <stdint.h>

typedef struct {
  int32_t faults, of_newcomers, during_votes;
  int32_t committed, failed, retried; /* jobs */
} grow_totals;

/* Injects one or two faults, and fails the test unless the job stays one job. */
void grow_scenario_run(uint64_t seed, grow_totals *totals);

#endif
