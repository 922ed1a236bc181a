/* One start-up, from the making of a communicator to the end of its first collective. */
#ifndef PLAIT_TESTS_FAULTS_STARTUP_ATTEMPT_H
#define PLAIT_TESTS_FAULTS_STARTUP_ATTEMPT_H

#include "faults_startup/fault_injector.h"
#include "support/ranks.h"

enum { RANKS = 2, MOST_ELEMENTS = 1 << 17 };

typedef plait_status comm_maker(const plait_config *config, plait_comm **comm);

/* An allreduce, whose result is checked if it succeeds. */
plait_status sum_once(const test_rank *self, plait_comm *comm, int count);

/* In each rank. The victim's next call that `record` lacks fails. The rank must then work or give
 * an error, and never hang, crash or leak. */
void attempt_start_up(const test_rank *self, bool is_victim, fault_record *record,
                      const plait_store *store, comm_maker *make);

#endif
