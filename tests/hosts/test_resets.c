/* A firewall resets connections between live ranks, and none of them is taken for dead. */
#include <criterion/criterion.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "support/calls.h"
#include "support/connections.h"
#include "support/namespaces.h"

static test_job on_hosts(const char *hosts) {
  return (test_job){.size = (int)strlen(hosts), .hosts = hosts, .prepare = network_place};
}

/* Every rank calls it. The ranks take turns, as two on a host would change its firewall at once. */
static void break_all(test_rank *self, connection_kind kind, bool by_firewall) {
  atomic_int *broken = self->shared;
  int before = *broken, host = self->hosts[self->rank] - 'a';
  for (int turn = 0; turn < self->size; turn++) {
    ranks_meet(self->size);
    if (turn != self->rank) continue;
    *broken +=
        by_firewall ? reject_connections(getpid(), kind, host) : reset_connections(getpid(), kind);
  }
  ranks_meet(self->size);
  CHECK(*broken > before);
  ranks_meet(self->size);
}

/* ---- Control connections ---- */

/* A split needs a message from every neighbour, so it would hang if one were lost. */
static void split_between_resets(test_rank *self) {
  for (int round = 0; round < 40; round++) {
    break_all(self, CONTROL_CONNECTIONS, round % 20 == 1);
    plait_comm *group;
    CHECK_OK(plait_comm_split(self->comm, 0, 0, &group));
    check_call(group, (test_call){.count = 10, .seed = (uint64_t)round});
    CHECK_OK(plait_comm_destroy(group));
  }
  CHECK(!plait_comm_error(self->comm));
  ranks_meet(self->size);
}

Test(resets, a_control_connection_is_made_again_unnoticed) {
  network_create(3);
  run_communicator(on_hosts("ab"), split_between_resets);
  run_communicator(on_hosts("aabc"), split_between_resets);
}

static void abort_after_a_reset(test_rank *self) {
  break_all(self, CONTROL_CONNECTIONS, true);
  if (self->rank == 0) plait_comm_abort(self->comm);
  if (self->rank == 1) CHECK_FAILS(plait_barrier(self->comm, NULL), PLAIT_ERR_ABORTED, "rank 0 (");
  CHECK_EQUAL(failed_ranks(self->comm), 0);
}

static void leave_after_a_reset(test_rank *self) {
  CHECK_OK(plait_barrier(self->comm, NULL));
  break_all(self, CONTROL_CONNECTIONS, true);
  if (self->rank == 0) replace_communicator(self, NULL);
  ranks_meet(self->size);
  if (self->rank == 0) return;
  test_sleep(0.1);
  CHECK(!plait_comm_error(self->comm));
  CHECK_FAILS(plait_barrier(self->comm, NULL), PLAIT_ERR_PEER_LOST, "destroyed its communicator");
}

Test(resets, an_error_and_a_goodbye_that_run_into_a_reset_still_arrive) {
  network_create(2);
  run_communicator(on_hosts("ab"), abort_after_a_reset);
  run_communicator(on_hosts("ab"), leave_after_a_reset);
}

static void die_after_a_reset(test_rank *self) {
  CHECK_OK(plait_barrier(self->comm, NULL));
  break_all(self, CONTROL_CONNECTIONS, self->argument != NULL);
  if (self->rank == 1) raise(SIGKILL);
  CHECK_FAILS(plait_barrier(self->comm, NULL), PLAIT_ERR_PEER_LOST, "rank 1 (", "is lost");
  CHECK_EQUAL(failed_ranks(self->comm), 1 << 1);
}

Test(resets, a_death_behind_a_reset_is_still_named) {
  network_create(3);
  test_job job = on_hosts("abc");
  job.dying = 1 << 1;
  run_communicator(job, die_after_a_reset);
  job.argument = "by the firewall";
  run_communicator(job, die_after_a_reset);
}

/* ---- Data links ---- */

static void check_reset_and_shrink(test_rank *self, plait_status status) {
  CHECK_FAILS(status, PLAIT_ERR_PEER_LOST, "was reset", "between rank ");
  CHECK_EQUAL(failed_ranks(self->comm), 0);
  plait_comm *survivors;
  CHECK_OK(plait_comm_shrink(self->comm, &survivors));
  replace_communicator(self, survivors);
  CHECK_EQUAL(plait_comm_size(self->comm), self->size);
  check_every_kind(self->comm, 0);
}

static void lose_data(test_rank *self) {
  const call_kind kinds[] = {ALLREDUCE, RING_SEND_RECV};
  for (int i = 0; i < 2; i++) {
    test_call call = {.kind = kinds[i], .count = 100000};
    check_call(self->comm, call);
    break_all(self, DATA_CONNECTIONS, i == 0);
    if (i == 1) break_all(self, CONTROL_CONNECTIONS, false);
    plait_status status = try_call(self->comm, call);
    check_reset_and_shrink(self, status == PLAIT_OK ? plait_barrier(self->comm, NULL) : status);
  }
}

Test(resets, a_call_that_lost_data_names_the_reset_and_a_shrink_keeps_every_rank) {
  network_create(3);
  run_communicator(on_hosts("aabc"), lose_data);
}

/* Only the receiver can notice, since the sender has nothing more to wait for. */
static void receive_from_any_rank(test_rank *self) {
  check_call(self->comm, (test_call){.kind = RING_SEND_RECV, .count = 1});
  break_all(self, DATA_CONNECTIONS, false);
  plait_status status = PLAIT_ERR_PEER_LOST;
  if (self->rank == 0) status = plait_recv_any(self->comm, VECTOR(NULL, INT32, 0), NULL, 5, NULL);
  ranks_meet(self->size);
  check_reset_and_shrink(self, self->rank == 0 ? status : plait_barrier(self->comm, NULL));
}

Test(resets, a_receive_from_any_rank_does_not_wait_for_what_may_be_lost) {
  network_create(2);
  run_communicator(on_hosts("ab"), receive_from_any_rank);
}
