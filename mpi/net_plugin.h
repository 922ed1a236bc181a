/* MPI as the transport between hosts. */
#ifndef PLAIT_MPI_NET_PLUGIN_H
#define PLAIT_MPI_NET_PLUGIN_H

#include <mpi.h>

#include "comm/plugin.h"

/* Under PLAIT_OK it has taken `comm`, which returns its errors and is used by nobody else. */
plait_status plait_mpi_net_plugin_open(MPI_Comm comm, uv_loop_t *loop, plait_net_plugin **carrier);

#endif
