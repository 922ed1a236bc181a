/* A timeout names the ranks that never came, and not those that wait for them. */
#include <criterion/criterion.h>
#include <signal.h>
#include <string.h>

#include "failures/checks.h"

#define TIMEOUT 0.3

static void leave_some_ranks_absent(test_rank *self) {
  const call_kind kinds[] = {ALLREDUCE, BARRIER, ALLTOALL, REDUCE_SCATTER};
  const uint64_t absent[] = {RANK_BIT(0), RANK_BIT(2) | RANK_BIT(5), RANK_BIT(6), RANK_BIT(3)};
  enum { CASES = 4 };
  plait_comm *groups[CASES];
  prepared_call *calls[CASES];
  plait_request *requests[CASES] = {0};
  for (int i = 0; i < CASES; i++) {
    CHECK_OK(plait_comm_split(self->comm, 0, 0, &groups[i]));
    if (i % 2) CHECK_OK(plait_barrier(groups[i], NULL));
    CHECK_OK(plait_comm_set_timeout(groups[i], 2 * TIMEOUT));
    calls[i] = call_prepare(groups[i], (test_call){.kind = kinds[i], .count = 20000});
  }
  ranks_meet(self->size);
  for (int i = 0; i < CASES; i++)
    if (!(absent[i] & RANK_BIT(self->rank))) CHECK_OK(call_issue(calls[i], &requests[i]));
  for (int i = 0; i < CASES; i++) {
    if (requests[i]) CHECK_FAILS(plait_wait(requests[i]), PLAIT_ERR_TIMEOUT, call_names[kinds[i]]);
    call_finish(calls[i], PLAIT_ERR_TIMEOUT);
    while (!plait_comm_error(groups[i])) test_sleep(0.001);
    CHECK_THAT(failed_ranks(groups[i]) == absent[i], "%s", plait_comm_error(groups[i]));
    check_sticky(groups[i], PLAIT_ERR_TIMEOUT);
    CHECK_OK(plait_comm_destroy(groups[i]));
  }
  check_every_kind(self->comm, 0);
}

Test(timeouts, name_only_the_absent_ranks_and_reach_them_too) {
  run_on_each_transport((test_job){.size = 7}, leave_some_ranks_absent);
}

static void get_stopped(test_rank *self) {
  check_every_kind(self->comm, 0);
  ranks_meet(self->size);
  if (self->rank == 1) raise(SIGSTOP);
  CHECK_OK(plait_comm_set_timeout(self->comm, TIMEOUT));
  CHECK_FAILS(try_call(self->comm, (test_call){.count = 100000}), PLAIT_ERR_TIMEOUT, "allreduce");
  check_blamed(self->comm, 1, rank_pid(1));
  replace_communicator(self, NULL);
  ranks_meet(self->size - 1);
  if (self->rank == 0) kill(rank_pid(1), SIGKILL);
}

Test(timeouts, name_a_stopped_rank_and_destroy_does_not_wait_for_it) {
  run_on_each_transport((test_job){.size = 5, .dying = RANK_BIT(1)}, get_stopped);
}

static void never_send(test_rank *self) {
  if (self->rank == 0) {
    CHECK_OK(plait_comm_set_timeout(self->comm, TIMEOUT));
    double start = test_seconds();
    CHECK_FAILS(plait_recv(self->comm, VECTOR(NULL, INT32, 0), 2, 41, NULL), PLAIT_ERR_TIMEOUT,
                "41");
    CHECK(test_seconds() - start >= TIMEOUT);
    check_blamed(self->comm, 2, rank_pid(2));
  }
  ranks_meet(self->size);
}

Test(timeouts, a_receive_names_its_sender_and_tag) {
  run_communicator((test_job){.size = 3}, never_send);
}

static void inherit_the_timeout(test_rank *self) {
  plait_comm *group;
  CHECK_OK(plait_comm_set_timeout(self->comm, 1));
  CHECK_OK(plait_comm_split(self->comm, 0, 0, &group));
  replace_communicator(self, group);
  if (self->rank == 0) CHECK_FAILS(plait_barrier(group, NULL), PLAIT_ERR_TIMEOUT, "rank 1");
  ranks_meet(self->size);
}

Test(timeouts, a_group_inherits_the_timeout_of_its_parent) {
  run_communicator((test_job){.size = 2}, inherit_the_timeout);
}

/* The last request waits longer than the timeout in all, but never for that long at a time. */
static void progress_slowly(test_rank *self) {
  enum { CALLS = 12 };
  plait_request *requests[CALLS];
  CHECK_OK(plait_comm_set_timeout(self->comm, 1));
  for (int i = 0; i < CALLS; i++) {
    if (self->rank == 1) test_sleep(0.125);
    CHECK_OK(plait_barrier(self->comm, &requests[i]));
  }
  for (int i = CALLS - 1; i >= 0; i--) CHECK_OK(plait_wait(requests[i]));
}

Test(timeouts, count_only_time_without_progress) {
  run_communicator((test_job){.size = 3, .hosts = "aab"}, progress_slowly);
}

static void wake_too_late(test_rank *self) {
  test_allocation allocation = allocation_create(self->comm, 8 << 20);
  test_call call = {.count = 1 << 20, .in_place = true, .allocation = allocation};
  check_call(self->comm, call);
  prepared_call *prepared = call_prepare(self->comm, call);
  plait_request *request;
  ranks_meet(self->size);
  if (self->rank != 1) CHECK_OK(plait_comm_set_timeout(self->comm, TIMEOUT));
  CHECK_OK(call_issue(prepared, &request));
  if (self->rank == 1) {
    test_sleep(0.0005);
    raise(SIGSTOP);
  }
  if (call_finish(prepared, plait_wait(request)) == PLAIT_OK)
    CHECK(plait_barrier(self->comm, NULL) != PLAIT_OK);
  if (self->rank != 1) {
    memset(allocation.memory, 7, allocation.bytes);
    ranks_meet(self->size - 1);
    if (self->rank == 0) resume_when_stopped(rank_pid(1));
    CHECK(await_count(self->shared, 1, 30));
    for (size_t i = 0; i < allocation.bytes; i++) CHECK(allocation.memory[i] == 7);
  }
  ++*(atomic_int *)self->shared;
  plait_free(allocation.memory);
}

Test(timeouts, a_rank_that_wakes_too_late_neither_writes_nor_trusts_shared_tensors) {
  run_communicator((test_job){.size = 3}, wake_too_late);
}
