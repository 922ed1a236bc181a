/* Opening and closing communicators. */
#ifndef PLAIT_COMM_LIFECYCLE_H
#define PLAIT_COMM_LIFECYCLE_H

#include "comm/comm.h"

/* A new context, and a communicator of all its ranks. `plugin` may be NULL. */
plait_status plait_comm_open_world(const plait_config *config, const plait_plugin *plugin,
                                   plait_comm **comm);
/* The same for a job that grows, whose settings have the rank, the size and an allgather. A
 * newcomer has no `predecessor`. It does not wait for its neighbours. */
plait_status plait_comm_open_grown(const plait_settings *settings, const plait_context *predecessor,
                                   plait_comm **comm);
/* This rank's side of a communicator of `members`, which it takes, also on failure. */
plait_status plait_comm_open(plait_context *context, uint64_t id, int32_t *members, int32_t size,
                             plait_time timeout, plait_comm **comm);
/* Once every rank has opened it: waits until this rank's neighbours in the control plane have
 * answered, so that its death would be noticed. */
plait_status plait_comm_await_neighbours(plait_comm *comm, plait_time timeout);
/* Leaves and frees. The last error changes only if it returns a failure. `own_timeout` is 0 for the
 * communicator's. */
plait_status plait_comm_close(plait_comm *comm, plait_time own_timeout);
/* For a communicator that the user never got: closes it, and keeps the last error. */
void plait_comm_discard(plait_comm *comm);

/* Sleeps between two looks at something that began at `began`, on the running clock. False if the
 * user interrupted it, which fails the communicator. */
bool plait_comm_pause(plait_comm *comm, plait_time began);

#endif
