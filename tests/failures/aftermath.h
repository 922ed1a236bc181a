/* What holds after any failure of a communicator. */
#ifndef PLAIT_TESTS_AFTERMATH_H
#define PLAIT_TESTS_AFTERMATH_H

#include "support/calls.h"

#define RANK_BIT(rank) (UINT64_C(1) << (rank))

/* Every further call returns `status` with the first cause, and leaves its input intact. */
void check_sticky(plait_comm *comm, plait_status status);
/* The failure is laid on that rank alone, which the message names with its pid. */
void check_blamed(const plait_comm *comm, int rank, pid_t pid);

plait_status call_until_failure(plait_comm *comm, test_call call);
/* Makes a call, and then a barrier, where a rank that only sent learns of a failure. */
plait_status call_and_confirm(plait_comm *comm, test_call call);

#endif
