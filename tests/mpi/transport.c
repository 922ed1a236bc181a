/* What is particular to MPI as the transport: progress, flow control, errors and shutdown. */
#include <criterion/criterion.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "mpi/mpirun.h"
#include "mpi/profiling.h"
#include "support/calls.h"

static const test_job pair = {.size = 2, .hosts = "ab", .transport = "mpi", .timeout = 20};

static plait_comm *begin(const test_rank *self) {
  begin_mpi(self, MPI_THREAD_MULTIPLE);
  return create_from(MPI_COMM_WORLD, NULL);
}

static void end(plait_comm *comm) {
  CHECK_OK(plait_comm_destroy(comm));
  end_mpi();
}

static void post_a_wildcard_receive(test_rank *self) {
  plait_comm *comm = begin(self);
  int got = -1;
  MPI_Request request;
  PMPI_Irecv(&got, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &request);
  plait_comm *second = create_from(MPI_COMM_WORLD, NULL);
  prepared_call *call = call_prepare(second, (test_call){.count = 1000000});
  plait_request *background;
  CHECK_OK(call_issue(call, &background));
  check_every_kind(comm, 0);
  MPI_Send(&self->rank, 1, MPI_INT, 1 - self->rank, 1, MPI_COMM_WORLD);
  PMPI_Wait(&request, MPI_STATUS_IGNORE);
  CHECK_EQUAL(got, 1 - self->rank);
  CHECK_OK(call_finish(call, plait_wait(background)));
  CHECK_OK(plait_comm_destroy(second));
  end(comm);
}

Test(transport, never_matches_the_programs_messages_or_another_communicators) {
  run_under_mpirun(pair, post_a_wildcard_receive);
}

/* Each is too long for MPI to send eagerly, and together they use up the sender's credits. */
enum { MESSAGES = 4, MESSAGE_BYTES = 65000 };

static void pass_eager_messages(const test_rank *self, plait_comm *comm) {
  static uint8_t message[MESSAGE_BYTES];
  for (int i = 0; i < MESSAGES; i++) {
    const DLTensor *tensor = VECTOR(message, UINT8, MESSAGE_BYTES);
    memset(message, self->rank == 0 ? i + 1 : 0, sizeof message);
    CHECK_OK(self->rank == 0 ? plait_send(comm, tensor, 1, 0, NULL)
                             : plait_recv(comm, tensor, 0, 0, NULL));
    CHECK(message[0] == i + 1 && memcmp(message, message + 1, sizeof message - 1) == 0);
  }
}

static void send_and_receive_at_different_times(test_rank *self) {
  plait_comm *comm = begin(self);
  if (self->rank == 0) pass_eager_messages(self, comm);
  ranks_meet(2);
  if (self->rank == 1) pass_eager_messages(self, comm);
  ranks_meet(2);
  CHECK_OK(plait_comm_destroy(comm));

  rank_case("the sender has destroyed its communicator, and nothing of it is left");
  comm = create_from(MPI_COMM_WORLD, NULL);
  if (self->rank == 0) {
    pass_eager_messages(self, comm);
    CHECK_OK(plait_comm_destroy(comm));
    check_nothing_pending();
  }
  ranks_meet(2);
  if (self->rank == 1) pass_eager_messages(self, comm);
  end(self->rank == 1 ? comm : NULL);
}

Test(transport, delivers_while_the_other_end_calls_neither_plait_nor_mpi) {
  run_under_mpirun(pair, send_and_receive_at_different_times);
}

static void run_ahead(test_rank *self) {
  enum { CALLS = 2000, MOST_AHEAD = 300 };
  plait_comm *comm = begin(self);
  atomic_int *done = self->shared;
  CHECK_OK(plait_barrier(comm, NULL));
  /* While it is called, MPI takes in whatever comes. */
  for (double until = test_seconds() + 0.2; self->rank == 1 && test_seconds() < until;)
    MPI_Iprobe(0, 0, MPI_COMM_WORLD, &(int){0}, MPI_STATUS_IGNORE);
  for (int32_t i = 0; i < CALLS; i++) {
    int32_t value = self->rank == 0 ? i : -1;
    CHECK_OK(plait_broadcast(comm, VECTOR(&value, INT32, 1), 0, NULL));
    CHECK_EQUAL(value, i);
    done[self->rank]++;
    CHECK(done[0] - done[1] < MOST_AHEAD);
  }
  end(comm);
}

Test(transport, bounds_how_far_a_sender_runs_ahead) { run_under_mpirun(pair, run_ahead); }

static void use_few_tags(test_rank *self) {
  profile.highest_tag = 8;
  plait_comm *comm = begin(self), *groups[8];
  for (int i = 0; i < 40; i++) {
    CHECK_OK(plait_comm_split(comm, 0, 0, groups));
    check_call(groups[0], (test_call){.count = 100, .seed = i});
    CHECK_OK(plait_comm_destroy(groups[0]));
  }
  int count = 0;
  plait_status status = PLAIT_OK;
  for (; status == PLAIT_OK && count < 8; count++) {
    CHECK_OK(plait_comm_split(comm, 0, 0, &groups[count]));
    status = plait_barrier(groups[count], NULL);
  }
  CHECK_FAILS(status, PLAIT_ERR_UNSUPPORTED, "8 tags");
  CHECK_EQUAL(count, 8);
  while (count > 0) plait_comm_destroy(groups[--count]);
  end(comm);
}

Test(transport, uses_tags_again_and_says_when_there_are_none) {
  run_under_mpirun(pair, use_few_tags);
}

static void abort_during_transfers(test_rank *self) {
  plait_comm *comm = begin(self);
  for (int round = 0; round < 10; round++) {
    plait_comm *group;
    CHECK_OK(plait_comm_split(comm, 0, 0, &group));
    prepared_call *call = call_prepare(
        group, (test_call){.kind = round % 2 ? ALLREDUCE : RING_SEND_RECV, .count = 1000000});
    plait_request *request = NULL;
    ranks_meet(2);
    CHECK_OK(call_issue(call, &request));
    ranks_meet(2);
    if (self->rank == 0) {
      plait_wait_for(request, round * 1e-4);
      plait_comm_abort(group);
    }
    call_finish(call, plait_wait(request));
    CHECK_EQUAL(plait_barrier(group, NULL), PLAIT_ERR_ABORTED);
    plait_comm_destroy(group);
  }
  check_every_kind(comm, 0);
  end(comm);
}

Test(transport, an_abort_leaves_nothing_in_mpi) { run_under_mpirun(pair, abort_during_transfers); }

static void finalize_first(test_rank *self) {
  plait_comm *comm = begin(self);
  check_every_kind(comm, 0);
  ranks_meet(2);
  MPI_Finalize();
  check_nothing_pending();
  CHECK_FAILS(plait_barrier(comm, NULL), PLAIT_ERR_SYSTEM, "MPI_Finalize has been called");
  plait_comm_destroy(comm);
}

Test(transport, survives_mpi_finalize_before_destroy) { run_under_mpirun(pair, finalize_first); }

static void make_mpi_calls_fail(test_rank *self) {
  const char *const functions[] = {"MPI_Isend", "MPI_Issend", "MPI_Irecv"};
  plait_comm *comm = begin(self);
  for (int i = 0; i < 3; i++) {
    plait_comm *group;
    CHECK_OK(plait_comm_split(comm, 0, 0, &group));
    CHECK_OK(plait_barrier(group, NULL));
    ranks_meet(2);
    if (self->rank == 1) profile.failing_function = functions[i];
    CHECK_FAILS(try_call(group, (test_call){.count = 1000000}), PLAIT_ERR_SYSTEM, "rank 1",
                functions[i], "count");
    profile.failing_function = NULL;
    plait_comm_destroy(group);
  }
  check_every_kind(comm, 0);
  CHECK_OK(plait_comm_destroy(comm));
  MPI_Finalize();
  /* The buffers that were left to MPI would count as leaks. */
  _exit(0);
}

Test(transport, an_error_of_mpi_fails_one_communicator_and_aborts_nothing) {
  run_under_mpirun(pair, make_mpi_calls_fail);
}

/* The launcher watches a placeholder process, so it lets the survivor live. */
static void lose_a_rank(test_rank *self) {
  plait_comm *comm = begin(self);
  check_every_kind(comm, 0);
  ranks_meet(2);
  if (self->rank == 1) raise(SIGKILL);
  CHECK_FAILS(try_call(comm, (test_call){.count = 1000000}), PLAIT_ERR_PEER_LOST, "rank 1");
  plait_comm_destroy(comm);
  _exit(0);
}

Test(transport, a_death_is_named_if_mpi_lets_the_others_live) {
  test_job job = pair;
  job.dying = 1 << 1;
  run_under_mpirun(job, lose_a_rank);
}
