/* Ranks that hold up the arena of their host, by stopping or leaving. */
#include <criterion/criterion.h>
#include <signal.h>
#include <string.h>

#include "failures/checks.h"

enum { RANKS = 9, COUNT = 1 << 20 };
#define TIMEOUT 0.5

typedef struct {
  int victim;
  bool before_it_opens;
} fault_plan;

static void expect_unchanged(const int32_t *values, const int32_t *copy) {
  CHECK(memcmp(values, copy, COUNT * sizeof *values) == 0);
}

/* The victim stops when it has published its first chunks. It goes on when the others have failed,
 * have shrunk, and are using their tensors again. */
static void stop_in_a_call(test_rank *self) {
  static int32_t values[COUNT], copy[COUNT];
  const fault_plan *plan = self->argument;
  const plait_reduction *sum = plait_reduction_find("sum");
  const DLTensor *tensor = VECTOR(values, INT32, COUNT);
  atomic_int *phase = self->shared;
  for (int i = 0; i < COUNT; i++) values[i] = 1;
  if (!plan->before_it_opens) check_call(self->comm, (test_call){.count = 1000});
  ranks_meet(self->size);
  if (self->rank == plan->victim) {
    plait_request *request = NULL;
    if (!plan->before_it_opens)
      CHECK_OK(plait_allreduce(self->comm, tensor, tensor, sum, &request));
    ++*phase;
    raise(SIGSTOP);
    CHECK((request ? plait_wait(request)
                   : plait_allreduce(self->comm, tensor, tensor, sum, NULL)) != PLAIT_OK);
    ++*phase;
    return;
  }
  CHECK(await_count(phase, 1, 30));
  test_sleep(0.05);
  CHECK_OK(plait_comm_set_timeout(self->comm, TIMEOUT));
  CHECK_FAILS(plait_allreduce(self->comm, tensor, tensor, sum, NULL), PLAIT_ERR_TIMEOUT,
              "allreduce");
  check_blamed(self->comm, plan->victim, rank_pid(plan->victim));
  memcpy(copy, values, sizeof values);
  plait_comm *survivors;
  CHECK_OK(plait_comm_set_timeout(self->comm, 4 * TIMEOUT));
  CHECK_OK(plait_comm_shrink(self->comm, &survivors));
  CHECK_OK(plait_comm_set_timeout(survivors, 60));
  CHECK_OK(plait_barrier(survivors, NULL));
  if (plait_comm_rank(survivors) == 0) resume_when_stopped(rank_pid(plan->victim));
  check_call(survivors, (test_call){.count = 300000});
  CHECK(await_count(phase, 2, 30));
  check_call(survivors, (test_call){.count = 300000, .seed = 1});
  expect_unchanged(values, copy);
  replace_communicator(self, survivors);
}

Test(arena, a_stopped_rank_is_named_and_later_writes_to_no_survivor) {
  /* The rank that creates the arena, and one that passes it on. */
  static const fault_plan plans[] = {{5, false}, {0, true}, {1, true}};
  for (size_t i = 0; i < sizeof plans / sizeof *plans; i++)
    run_communicator((test_job){.size = RANKS + 1, .argument = &plans[i]}, stop_in_a_call);
}

static void leave_early(test_rank *self) {
  const fault_plan *plan = self->argument;
  if (!plan->before_it_opens) check_call(self->comm, (test_call){.kind = BARRIER});
  if (self->rank == plan->victim) return;
  CHECK_FAILS(try_call(self->comm, (test_call){.count = 50000}), PLAIT_ERR_PEER_LOST,
              "destroyed its communicator");
  check_blamed(self->comm, plan->victim, rank_pid(plan->victim));
}

Test(arena, a_rank_that_has_left_is_named_long_before_the_timeout) {
  static const fault_plan plans[] = {{0, true}, {1, true}, {8, true}, {0, false}, {6, false}};
  for (size_t i = 0; i < sizeof plans / sizeof *plans; i++)
    run_communicator((test_job){.size = RANKS, .timeout = 600, .argument = &plans[i]}, leave_early);
}

/* Calls that take the same steps in the arena, calls that take other steps, and calls that use it
 * beside one that does not. */
static void disagree(test_rank *self) {
  static const test_call pairs[][2] = {
      {{.count = 2}, {.count = 3}},
      {{.count = 50000}, {.count = 50001}},
      {{.count = 2}, {.count = 500000}},
      {{.kind = ALLGATHER, .count = 9}, {.kind = BARRIER}},
      {{.kind = BROADCAST, .count = 9}, {.kind = BROADCAST, .count = 9, .root = 4}},
      {{.kind = ALLTOALL, .count = 9}, {.kind = ALLTOALLV, .count = 9}}};
  for (size_t i = 0; i < sizeof pairs / sizeof *pairs; i++) {
    plait_comm *group;
    CHECK_OK(plait_comm_split(self->comm, 0, 0, &group));
    CHECK_FAILS(call_and_confirm(group, pairs[i][self->rank == 4]), PLAIT_ERR_MISMATCH, "rank 4");
    CHECK_OK(plait_comm_destroy(group));
  }
}

Test(arena, calls_that_differ_are_a_mismatch) {
  run_communicator((test_job){.size = RANKS}, disagree);
}
