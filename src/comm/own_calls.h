/* The collectives that the library makes for itself. They block, work in place, and count as calls
 * of the communicator. */
#ifndef PLAIT_COMM_OWN_CALLS_H
#define PLAIT_COMM_OWN_CALLS_H

#include "comm/comm.h"

typedef struct {
  plait_comm *comm;
  uint32_t detail;        /* keeps them from matching a user's, or those of another purpose */
  plait_time own_timeout; /* or 0 */
} plait_own_calls;

plait_status plait_own_barrier(plait_own_calls calls);
/* `all` has a block of `bytes_each` for every rank. */
plait_status plait_own_allgather(plait_own_calls calls, void *all, size_t bytes_each);
/* From rank 0. */
plait_status plait_own_broadcast(plait_own_calls calls, void *bytes, size_t size);

#endif
