/* Checks that the tests of failures share. */
#include "failures/checks.h"

#include <stdio.h>

void check_sticky(plait_comm *comm, plait_status status) {
  const char *cause = plait_comm_error(comm);
  CHECK(cause && *cause);
  for (call_kind kind = 0; kind < CALL_KINDS; kind++)
    CHECK_FAILS(try_call(comm, (test_call){.kind = kind, .count = 1}), status, cause);
  plait_comm *group = comm;
  CHECK_FAILS(plait_comm_split(comm, 0, 0, &group), status, cause);
  CHECK(!group);
}

void check_blamed(const plait_comm *comm, int rank, pid_t pid) {
  char name[32], process[32];
  snprintf(name, sizeof name, "rank %d (", rank);
  snprintf(process, sizeof process, "pid %d", pid);
  CHECK_CONTAINS(plait_comm_error(comm), name, process, peer_of(comm, rank).hostname);
  CHECK_EQUAL(failed_ranks(comm), RANK_BIT(rank));
}

plait_status call_until_failure(plait_comm *comm, test_call call) {
  plait_status status;
  while ((status = try_call(comm, call)) == PLAIT_OK) call.seed++;
  return status;
}

plait_status call_and_confirm(plait_comm *comm, test_call call) {
  plait_status status = try_call(comm, call);
  return status == PLAIT_OK ? plait_barrier(comm, NULL) : status;
}
