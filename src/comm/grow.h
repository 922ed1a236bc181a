/* plait_comm_grow, once its arguments have been checked. */
#ifndef PLAIT_COMM_GROW_H
#define PLAIT_COMM_GROW_H

#include "comm/comm.h"

/* Rank 0 waits up to `wait` for a newcomer. It leaves `*grown` alone if none is admitted.
 * `own_timeout` is 0 for the communicator's. */
plait_status plait_comm_make_grown(plait_comm *comm, plait_time wait, plait_time own_timeout,
                                   plait_comm **grown);

#endif
