/* Opens the arena of a communicator's ranks on this host. The first of them creates the segment. It
 * then spreads along a binomial tree: a rank that has it passes it to its children one by one, each
 * over a connection that is closed again. A rank uses the arena only once its children have it, so
 * it cannot finish a call and leave before they do. */
#ifndef PLAIT_COMM_ARENA_SETUP_H
#define PLAIT_COMM_ARENA_SETUP_H

#include "comm/comm.h"

/* The link table's `create_arena`. */
void plait_arena_setup_create(void *comm);
/* On the control thread, when a connection has passed the segment to or from `rank`. It takes the
 * descriptor. */
void plait_arena_setup_connected(plait_comm *comm, int32_t rank, bool dialled, int segment);

#endif
