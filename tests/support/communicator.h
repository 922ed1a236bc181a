/* Runs a test's ranks with a communicator. It is apart from ranks.h so that a test of the lower
 * layers links only those. */
#ifndef PLAIT_TESTS_COMMUNICATOR_H
#define PLAIT_TESTS_COMMUNICATOR_H

#include "support/ranks.h"

/* Like run_ranks and start_ranks, with `self->comm` made from the environment. Afterwards it must
 * be destroyed without a failure, and leave no descriptor, thread or segment. A body that destroys
 * it sets it to NULL. */
void run_communicator(test_job job, test_rank_fn body);
running_job *start_communicator(test_job job, test_rank_fn body);
/* Runs the job three times: on shared memory, on TCP, and with the ranks spread round robin over
 * two hosts. */
void run_on_each_transport(test_job job, test_rank_fn body);

plait_peer_info peer_of(const plait_comm *comm, int rank);
/* Destroys `self->comm`, which must succeed, and puts `next` in its place. */
void replace_communicator(test_rank *self, plait_comm *next);
/* The result of plait_comm_failed_ranks, as a bit mask. */
uint64_t failed_ranks(const plait_comm *comm);

#endif
