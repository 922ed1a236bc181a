/* Counts calls on their way to the real MPI. An error is MPI's own, raised for a bad argument, so
 * it goes through the communicator's error handler. */
#include "mpi/profiling.h"

#include <mpi.h>
#include <string.h>

#include "support/ranks.h"

mpi_profile profile;

static bool must_fail(const char *function) {
  const char *failing_function = profile.failing_function;
  return failing_function && strcmp(failing_function, function) == 0;
}

static int count_to_pass(const char *function, int count) {
  return must_fail(function) ? -1 : count;
}

static int count_request(atomic_long *kind, int tag, int code) {
  CHECK(!profile.highest_tag || tag <= profile.highest_tag);
  *kind += code == MPI_SUCCESS;
  profile.requests += code == MPI_SUCCESS;
  return code;
}

int MPI_Isend(const void *data, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm,
              MPI_Request *request) {
  return count_request(
      &profile.sends, tag,
      PMPI_Isend(data, count_to_pass(__func__, count), type, to, tag, comm, request));
}

int MPI_Issend(const void *data, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm,
               MPI_Request *request) {
  return count_request(
      &profile.sends, tag,
      PMPI_Issend(data, count_to_pass(__func__, count), type, to, tag, comm, request));
}

int MPI_Irecv(void *data, int count, MPI_Datatype type, int from, int tag, MPI_Comm comm,
              MPI_Request *request) {
  return count_request(
      &profile.receives, tag,
      PMPI_Irecv(data, count_to_pass(__func__, count), type, from, tag, comm, request));
}

static void count_completion(const MPI_Status *status, MPI_Status *wanted) {
  int cancelled;
  MPI_Test_cancelled(status, &cancelled);
  profile.receives -= cancelled != 0;
  profile.requests--;
  if (wanted != MPI_STATUS_IGNORE) *wanted = *status;
}

int MPI_Test(MPI_Request *request, int *ended, MPI_Status *wanted) {
  MPI_Status status;
  int code = PMPI_Test(request, ended, &status);
  if (*ended) count_completion(&status, wanted);
  return code;
}

int MPI_Wait(MPI_Request *request, MPI_Status *wanted) {
  MPI_Status status;
  int code = PMPI_Wait(request, &status);
  count_completion(&status, wanted);
  return code;
}

int MPI_Comm_dup(MPI_Comm comm, MPI_Comm *copy) {
  int code = PMPI_Comm_dup(comm, must_fail(__func__) ? NULL : copy);
  profile.communicators += code == MPI_SUCCESS;
  return code;
}

int MPI_Comm_free(MPI_Comm *comm) {
  profile.communicators--;
  return PMPI_Comm_free(comm);
}

int MPI_Comm_get_attr(MPI_Comm comm, int key, void *value, int *found) {
  int code = PMPI_Comm_get_attr(comm, key, value, found);
  if (key == MPI_TAG_UB && profile.highest_tag) *(int **)value = &profile.highest_tag;
  return code;
}

void check_nothing_pending(void) {
  CHECK_EQUAL(profile.requests, 0);
  CHECK_EQUAL(profile.communicators, 0);
}
