/* Describes MPI's error codes with MPI_Error_string. */
#include "mpi/error.h"

#include <mpi.h>
#include <stdio.h>

plait_mpi_text plait_mpi_describe(const char *function, int code) {
  char reason[MPI_MAX_ERROR_STRING] = "";
  int length = 0;
  MPI_Error_string(code, reason, &length);
  plait_mpi_text message;
  (void)snprintf(message.text, sizeof message.text, "%s failed: %.512s", function, reason);
  return message;
}

plait_status plait_mpi_check(const char *function, int code) {
  if (code == MPI_SUCCESS) return PLAIT_OK;
  return plait_fail(PLAIT_ERR_SYSTEM, "%s", plait_mpi_describe(function, code).text);
}
