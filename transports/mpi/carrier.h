/* MPI as the transport between hosts. */
#ifndef PLAIT_MPI_CARRIER_H
#define PLAIT_MPI_CARRIER_H

#include <mpi.h>

#include "comm/guest.h"

/* Under PLAIT_OK it has taken `comm`, which returns its errors and is used by nobody else. */
plait_status plait_mpi_carrier_open(MPI_Comm comm, uv_loop_t *loop, plait_carrier **carrier);

#endif
