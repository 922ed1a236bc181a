/* Brings a node's connections and notices to the communicators that they are for. */
#ifndef PLAIT_COMM_ROUTING_H
#define PLAIT_COMM_ROUTING_H

#include "comm/comm.h"

/* Opens the node's switchboard and wires, and the guest's carrier if that is the transport. */
plait_status plait_routing_open(plait_node *node, const plait_guest *guest);

/* These three run on the background thread. A communicator is added once it is whole. It then stops
 * taking links and driving lanes, and last of all it stops hearing notices. */
plait_status plait_routing_add(void *comm);
plait_status plait_routing_detach(void *comm);
plait_status plait_routing_remove(void *comm);

/* From any thread. */
void plait_routing_dial(void *comm, plait_port_kind kind, int32_t peer);
/* "self", "shm", "tcp" or "mpi". */
const char *plait_routing_transport(const plait_comm *comm, int32_t peer);

#endif
