/* Turns MPI's error codes into plait's last error. */
#ifndef PLAIT_MPI_ERROR_H
#define PLAIT_MPI_ERROR_H

#include "base/error.h"

#define PLAIT_MPI_FINALIZED "MPI is the transport, and MPI_Finalize has been called"

typedef struct {
  char text[PLAIT_ERROR_CAPACITY];
} plait_mpi_text;

/* For example "MPI_Isend failed: ", followed by MPI's text for the code. */
plait_mpi_text plait_mpi_describe(const char *function, int code);
/* PLAIT_OK for MPI_SUCCESS. Anything else is PLAIT_ERR_SYSTEM, and sets the last error. */
plait_status plait_mpi_check(const char *function, int code);

#endif
