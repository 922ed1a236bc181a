/* After a failure the survivors agree on a communicator, and it works. */
#include <criterion/criterion.h>
#include <signal.h>

#include "failures/checks.h"

/* Replaces the communicator with one that must hold all of the job's ranks but `gone`. */
static void shrink_without(test_rank *self, uint64_t gone) {
  plait_comm *survivors;
  rank_case("shrink without %#x", (unsigned)gone);
  CHECK_OK(plait_comm_shrink(self->comm, &survivors));
  replace_communicator(self, survivors);
  int size = 0;
  for (int rank = 0; rank < self->size; rank++) {
    if (gone & RANK_BIT(rank)) continue;
    if (rank == self->rank) CHECK_EQUAL(plait_comm_rank(survivors), size);
    CHECK_EQUAL(peer_of(survivors, size++).pid, rank_pid(rank));
  }
  CHECK_EQUAL(plait_comm_size(survivors), size);
  CHECK(!plait_comm_error(survivors) && !failed_ranks(survivors));
  check_every_kind(survivors, gone);
  ranks_meet(size);
}

static void die_one_by_one(test_rank *self) {
  const int victims[] = {0, 4, 1, 2};
  uint64_t gone = 0;
  ranks_meet(self->size);
  for (int i = 0; i < 4; i++) {
    if (self->rank == victims[i]) raise(SIGKILL);
    CHECK_EQUAL(try_call(self->comm, (test_call){.count = 100000}), PLAIT_ERR_PEER_LOST);
    shrink_without(self, gone |= RANK_BIT(victims[i]));
  }
}

Test(shrink, carries_on_from_the_death_of_rank_0_down_to_one_rank) {
  run_on_each_transport((test_job){.size = 5, .dying = 0x17}, die_one_by_one);
}

static void die_together(test_rank *self) {
  uint64_t gone = *(const uint64_t *)self->argument;
  ranks_meet(self->size);
  if (gone & RANK_BIT(self->rank)) raise(SIGKILL);
  CHECK_EQUAL(plait_barrier(self->comm, NULL), PLAIT_ERR_PEER_LOST);
  CHECK(failed_ranks(self->comm) && !(failed_ranks(self->comm) & ~gone));
  shrink_without(self, gone);
}

Test(shrink, finds_the_survivors_when_most_ranks_die_at_once) {
  uint64_t gone = 0xfff & ~(RANK_BIT(3) | RANK_BIT(8) | RANK_BIT(10));
  run_on_each_transport((test_job){.size = 12, .dying = gone, .argument = &gone}, die_together);
}

/* Rank 5 keeps the others in the shrink while the second victim dies there. */
static void die_meanwhile(test_rank *self) {
  int second = *(const int *)self->argument;
  ranks_meet(self->size);
  if (self->rank == 2) raise(SIGKILL);
  CHECK_EQUAL(plait_barrier(self->comm, NULL), PLAIT_ERR_PEER_LOST);
  ranks_meet(self->size - 1);
  if (self->rank == 5) {
    test_sleep(0.05);
    kill(rank_pid(second), SIGKILL);
    while (kill(rank_pid(second), 0) == 0) test_sleep(0.001);
    test_sleep(0.1);
  }
  shrink_without(self, RANK_BIT(2) | RANK_BIT(second));
}

Test(shrink, leaves_out_a_rank_that_dies_meanwhile) {
  for (int second = 0; second <= 3; second += 3)
    run_on_each_transport(
        (test_job){.size = 6, .dying = RANK_BIT(2) | RANK_BIT(second), .argument = &second},
        die_meanwhile);
}

static void stop_one_rank(test_rank *self) {
  int stopped = *(const int *)self->argument;
  check_every_kind(self->comm, 0);
  ranks_meet(self->size);
  CHECK_OK(plait_comm_set_timeout(self->comm, 0.7));
  if (self->rank == stopped) {
    raise(SIGSTOP);
    CHECK(call_and_confirm(self->comm, (test_call){.count = 100000}) != PLAIT_OK);
    plait_comm *survivors = self->comm;
    CHECK(plait_comm_shrink(self->comm, &survivors) != PLAIT_OK && !survivors);
    CHECK_CONTAINS(plait_last_error(), "left out");
  } else {
    CHECK_EQUAL(try_call(self->comm, (test_call){.count = 100000}), PLAIT_ERR_TIMEOUT);
    shrink_without(self, RANK_BIT(stopped));
    CHECK_OK(plait_comm_set_timeout(self->comm, 30));
    if (plait_comm_rank(self->comm) == 0) resume_when_stopped(rank_pid(stopped));
  }
  ranks_meet(self->size);
  if (self->rank != stopped) check_every_kind(self->comm, 1);
}

Test(shrink, leaves_out_a_stopped_rank_which_finds_out_when_it_wakes) {
  run_communicator((test_job){.size = 4, .argument = &(int){0}}, stop_one_rank);
  run_communicator((test_job){.size = 4, .hosts = "abcd", .argument = &(int){2}}, stop_one_rank);
}

static void recover_with_everybody(test_rank *self) {
  CHECK_EQUAL(try_call(self->comm, (test_call){.count = 5 + self->rank}), PLAIT_ERR_MISMATCH);
  shrink_without(self, 0);
  if (self->rank == 1) plait_comm_abort(self->comm);
  CHECK_EQUAL(plait_barrier(self->comm, NULL), PLAIT_ERR_ABORTED);
  shrink_without(self, 0);
  if (self->rank == 1) return;
  CHECK_EQUAL(plait_barrier(self->comm, NULL), PLAIT_ERR_PEER_LOST);
  shrink_without(self, RANK_BIT(1));
}

Test(shrink, recovers_from_a_mismatch_an_abort_and_a_rank_that_left) {
  run_on_each_transport((test_job){.size = 4}, recover_with_everybody);
}

static void shrink_a_group(test_rank *self) {
  plait_comm *group;
  CHECK_OK(plait_comm_split(self->comm, self->rank % 2, 0, &group));
  replace_communicator(self, group);
  ranks_meet(self->size);
  if (self->rank == 1) raise(SIGKILL);
  if (self->rank % 2 == 0) {
    check_every_kind(group, 0);
    return;
  }
  CHECK_EQUAL(plait_barrier(group, NULL), PLAIT_ERR_PEER_LOST);
  shrink_without(self, 0x55 | RANK_BIT(1));
}

Test(shrink, works_on_a_group) {
  run_on_each_transport((test_job){.size = 8, .dying = RANK_BIT(1)}, shrink_a_group);
}
