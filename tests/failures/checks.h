/* Checks of what must hold after any failure of a communicator. */
#ifndef PLAIT_TESTS_FAILURES_CHECKS_H
#define PLAIT_TESTS_FAILURES_CHECKS_H

#include "support/calls.h"

#define RANK_BIT(rank) (UINT64_C(1) << (rank))

/* Checks that further calls return `status` with the first cause, and leave their input intact. */
void check_sticky(plait_comm *comm, plait_status status);
/* Checks that `rank` is the only failed rank, and that the message names it with its pid. */
void check_blamed(const plait_comm *comm, int rank, pid_t pid);

plait_status call_until_failure(plait_comm *comm, test_call call);
/* Makes a call and then a barrier, in which even a rank that only sent learns of a failure. */
plait_status call_and_confirm(plait_comm *comm, test_call call);

#endif
