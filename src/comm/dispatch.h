/* Brings a node's connections and notices to the communicators that they are for. */
#ifndef PLAIT_COMM_DISPATCH_H
#define PLAIT_COMM_DISPATCH_H

#include "comm/comm.h"

/* Opens the node's switchboard and wires, and the guest's carrier if that is the transport. */
plait_status plait_dispatch_open(plait_context *context, const plait_plugin *plugin);

/* These three run on the background thread. A communicator is added once it is whole. It then stops
 * taking links and driving lanes, and last of all it stops hearing notices. */
plait_status plait_dispatch_add(void *comm);
plait_status plait_dispatch_detach(void *comm);
plait_status plait_dispatch_remove(void *comm);

/* From any thread. */
void plait_dispatch_dial(void *comm, plait_port_kind kind, int32_t peer);
/* "self", "shm", "tcp" or "mpi". */
const char *plait_dispatch_transport(const plait_comm *comm, int32_t peer);

#endif
