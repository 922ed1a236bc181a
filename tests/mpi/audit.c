/* Counts calls on their way to the real MPI. An error is MPI's own, raised for a bad argument, so
 * it goes through the communicator's error handler. */
#include "mpi/audit.h"

#include <mpi.h>
#include <string.h>

#include "support/ranks.h"

mpi_audit audit;

static bool is_sabotaged(const char *function) {
  const char *sabotaged = audit.sabotaged;
  return sabotaged && strcmp(sabotaged, function) == 0;
}

static int spoil(const char *function, int count) { return is_sabotaged(function) ? -1 : count; }

static int count_request(atomic_long *kind, int tag, int code) {
  CHECK(!audit.highest_tag || tag <= audit.highest_tag);
  *kind += code == MPI_SUCCESS;
  audit.requests += code == MPI_SUCCESS;
  return code;
}

int MPI_Isend(const void *data, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm,
              MPI_Request *request) {
  return count_request(&audit.sends, tag,
                       PMPI_Isend(data, spoil(__func__, count), type, to, tag, comm, request));
}

int MPI_Issend(const void *data, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm,
               MPI_Request *request) {
  return count_request(&audit.sends, tag,
                       PMPI_Issend(data, spoil(__func__, count), type, to, tag, comm, request));
}

int MPI_Irecv(void *data, int count, MPI_Datatype type, int from, int tag, MPI_Comm comm,
              MPI_Request *request) {
  return count_request(&audit.receives, tag,
                       PMPI_Irecv(data, spoil(__func__, count), type, from, tag, comm, request));
}

static void count_end(const MPI_Status *status, MPI_Status *wanted) {
  int cancelled;
  MPI_Test_cancelled(status, &cancelled);
  audit.receives -= cancelled != 0;
  audit.requests--;
  if (wanted != MPI_STATUS_IGNORE) *wanted = *status;
}

int MPI_Test(MPI_Request *request, int *ended, MPI_Status *wanted) {
  MPI_Status status;
  int code = PMPI_Test(request, ended, &status);
  if (*ended) count_end(&status, wanted);
  return code;
}

int MPI_Wait(MPI_Request *request, MPI_Status *wanted) {
  MPI_Status status;
  int code = PMPI_Wait(request, &status);
  count_end(&status, wanted);
  return code;
}

int MPI_Comm_dup(MPI_Comm comm, MPI_Comm *copy) {
  int code = PMPI_Comm_dup(comm, is_sabotaged(__func__) ? NULL : copy);
  audit.communicators += code == MPI_SUCCESS;
  return code;
}

int MPI_Comm_free(MPI_Comm *comm) {
  audit.communicators--;
  return PMPI_Comm_free(comm);
}

int MPI_Comm_get_attr(MPI_Comm comm, int key, void *value, int *found) {
  int code = PMPI_Comm_get_attr(comm, key, value, found);
  if (key == MPI_TAG_UB && audit.highest_tag) *(int **)value = &audit.highest_tag;
  return code;
}

void check_nothing_pending(void) {
  CHECK_EQUAL(audit.requests, 0);
  CHECK_EQUAL(audit.communicators, 0);
}
