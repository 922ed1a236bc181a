/* The network plugin that makes MPI the transport between hosts. */
#ifndef PLAIT_MPI_NET_PLUGIN_H
#define PLAIT_MPI_NET_PLUGIN_H

#include <mpi.h>

#include "comm/plugin.h"

/* `comm` must have MPI_ERRORS_RETURN and no other user. On success the plugin owns it. */
plait_status plait_mpi_net_plugin_open(MPI_Comm comm, uv_loop_t *loop,
                                       plait_net_plugin **net_plugin);

#endif
