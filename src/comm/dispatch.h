/* Brings a context's connections and control messages to the communicators that they are for. This
 * is where a link's transport is chosen. */
#ifndef PLAIT_COMM_DISPATCH_H
#define PLAIT_COMM_DISPATCH_H

#include "comm/comm.h"

/* Opens the context's connection manager and control channel, and the network plugin if MPI is the
 * transport. The context closes them. */
plait_status plait_dispatch_open(plait_context *context, const plait_plugin *plugin);

/* These three run on the control thread. A communicator is added once it is whole. When it closes,
 * it first stops taking new links, and last of all stops getting control messages. */
void plait_dispatch_add(void *comm);
void plait_dispatch_stop_links(void *comm);
void plait_dispatch_remove(void *comm);

/* A plait_connect_fn. */
void plait_dispatch_connect(void *comm, plait_link_kind kind, int32_t peer);
/* "self", "shm", "tcp" or "mpi". */
const char *plait_dispatch_transport(const plait_comm *comm, int32_t peer);

#endif
