/* Every survivor learns who died or left, whatever it was doing. */
#include <criterion/criterion.h>
#include <signal.h>
#include <unistd.h>

#include "failures/checks.h"

static void check_lost(const test_rank *self, plait_status status, int victim) {
  CHECK_EQUAL(status, PLAIT_ERR_PEER_LOST);
  check_blamed(self->comm, victim, rank_pid(victim));
  check_sticky(self->comm, PLAIT_ERR_PEER_LOST);
}

typedef struct {
  test_call call;
  int victim;
} kill_plan;

/* The survivors exit as soon as they know, and none of them may be reported as the failed rank. */
static void work_until_a_death(test_rank *self) {
  const kill_plan *plan = self->argument;
  check_call(self->comm, plan->call);
  ++*(atomic_int *)self->shared;
  check_lost(self, call_until_failure(self->comm, plan->call), plan->victim);
}

Test(death, in_the_middle_of_any_call_is_named_to_every_survivor) {
  const char *placements[] = {"aaaaaa", "abcdef", "aabbbc"};
  for (call_kind kind = 0; kind < CALL_KINDS; kind++)
    for (int large = 0; large < 2; large++) {
      kill_plan plan = {{.kind = kind, .count = large ? 100000 : 1}, (int)(kind * 5 + large) % 6};
      running_job *job = start_communicator(
          (test_job){.size = 6, .hosts = placements[(kind + large) % 3], .argument = &plan},
          work_until_a_death);
      if (await_count(job_shared(job), 6, 30)) kill_rank(job, plan.victim);
      finish_ranks(job);
    }
}

static void die_before_links_exist(test_rank *self) {
  int victim = *(const int *)self->argument;
  ranks_meet(self->size);
  if (self->rank == victim) raise(SIGKILL);
  if (self->rank % 3 == 0) {
    rank_case("idle");
    while (!plait_comm_error(self->comm)) test_sleep(0.001);
  }
  const DLTensor *nothing = VECTOR(NULL, INT32, 0);
  check_lost(self, plait_recv_any(self->comm, nothing, NULL, 0, NULL), victim);
}

Test(death, reaches_ranks_that_have_no_link_to_the_dead_one) {
  for (int victim = 0; victim < 12; victim += 7)
    run_on_each_transport((test_job){.size = 12, .dying = RANK_BIT(victim), .argument = &victim},
                          die_before_links_exist);
}

static void die_with_requests_pending(test_rank *self) {
  prepared_call *calls[CALL_KINDS] = {0};
  plait_request *requests[CALL_KINDS] = {0};
  for (call_kind kind = 0; self->rank != 1 && kind < CALL_KINDS; kind++) {
    calls[kind] = call_prepare(self->comm, (test_call){.kind = kind, .count = 50000});
    CHECK_OK(call_issue(calls[kind], &requests[kind]));
  }
  ranks_meet(self->size);
  if (self->rank == 1) raise(SIGKILL);
  for (call_kind kind = 0; kind < CALL_KINDS; kind++)
    CHECK_FAILS(call_finish(calls[kind], plait_wait(requests[kind])), PLAIT_ERR_PEER_LOST,
                "rank 1");
}

Test(death, ends_every_pending_request) {
  run_on_each_transport((test_job){.size = 3, .dying = RANK_BIT(1)}, die_with_requests_pending);
}

static void die_in_one_group(test_rank *self) {
  plait_comm *half;
  CHECK_OK(plait_comm_split(self->comm, self->rank / 3, -self->rank, &half));
  ranks_meet(self->size);
  if (self->rank == 0) raise(SIGKILL);
  check_lost(self, plait_barrier(self->comm, NULL), 0);
  replace_communicator(self, half);
  if (self->rank < 3) {
    CHECK_EQUAL(plait_barrier(half, NULL), PLAIT_ERR_PEER_LOST);
    check_blamed(half, 2, rank_pid(0));
  } else {
    check_every_kind(half, 0);
  }
}

Test(death, fails_only_the_communicators_that_hold_the_dead_rank) {
  run_on_each_transport((test_job){.size = 6, .dying = RANK_BIT(0)}, die_in_one_group);
}

static void die_leaving_a_worker(test_rank *self) {
  atomic_int *noticed = self->shared;
  check_every_kind(self->comm, 0);
  ranks_meet(self->size);
  if (self->rank == 0) {
    if (fork() != 0) raise(SIGKILL);
    await_count(noticed, self->size - 1, 20);
    _exit(0);
  }
  check_lost(self, plait_barrier(self->comm, NULL), 0);
  ++*noticed;
}

Test(death, is_noticed_though_a_forked_worker_still_runs) {
  run_on_each_transport((test_job){.size = 3, .dying = RANK_BIT(0), .timeout = 10},
                        die_leaving_a_worker);
}

static void destroy_too_soon(test_rank *self) {
  check_every_kind(self->comm, 0);
  CHECK_OK(plait_barrier(self->comm, NULL));
  ranks_meet(self->size);
  if (self->rank == 3) return;
  CHECK_FAILS(try_call(self->comm, (test_call){.count = 9}), PLAIT_ERR_PEER_LOST, "destroyed");
  check_lost(self, PLAIT_ERR_PEER_LOST, 3);
}

Test(death, a_rank_that_destroys_too_soon_is_named_too) {
  run_on_each_transport((test_job){.size = 5}, destroy_too_soon);
}

/* Only on a host with many ranks does every call use the arena. */
Test(death, is_named_in_an_arena_too) {
  const char *placements[] = {"aaaaaaaaaa", "abaaaaaaaa"};
  for (call_kind kind = 0; kind < CALL_KINDS; kind++) {
    kill_plan plan = {{.kind = kind, .count = kind % 3 == 2 ? 1 : 50000}, (int)kind * 3 % 10};
    running_job *job = start_communicator(
        (test_job){.size = 10, .hosts = placements[kind % 4 == 1], .argument = &plan},
        work_until_a_death);
    if (await_count(job_shared(job), 10, 30)) kill_rank(job, plan.victim);
    finish_ranks(job);
  }
}
