/* What plait-status says of ranks in each state, and that the job goes on as if nobody had asked.
 */
#include <signal.h>
#include <unistd.h>

#include "status/fixture.h"

TestSuite(states, .timeout = 300);

#define ALLREDUCE_2 "in allreduce #2 of 3 x int32 with sum, for [0-9. to]+ s$"

static const char *named(const running_job *job, int rank, const char *rest) {
  return text_of("^  rank %d \\([^ ]+, pid %d\\): %s", rank, job_pid(job, rank), rest);
}

enum { STOPPED = 0, SLEEPER = 17, ON_ANOTHER_BRANCH = 40 };

static void three_go_astray(test_rank *self) {
  int32_t value = 0;
  CHECK_OK(add_up(self->comm));
  arrive(self);
  if (self->rank == STOPPED || self->rank == SLEEPER) hold(self);
  if (self->rank == SLEEPER)
    CHECK_OK(plait_send(self->comm, VECTOR(&value, INT32, 1), ON_ANOTHER_BRANCH, 7, NULL));
  if (self->rank == ON_ANOTHER_BRANCH)
    CHECK_OK(plait_recv(self->comm, VECTOR(&value, INT32, 1), SLEEPER, 7, NULL));
  CHECK_OK(add_up(self->comm));
}

Test(states, among_64_ranks_one_is_stopped_one_sleeps_and_one_took_another_branch) {
  running_job *job = start_and_await((test_job){.size = 64}, three_go_astray);
  stop_rank(job, STOPPED);
  const char *output = AWAIT_STATUS(
      "$PPID", "^job \"[^\"]+\": 64 ranks on ", named(job, STOPPED, "STOPPED"),
      named(job, SLEEPER, "BEHIND: outside plait; last collective: allreduce #1$"),
      named(job, ON_ANOTHER_BRANCH, "BEHIND: in recv of 1 x int32 from rank 17 with tag 7, for"),
      text_of("^  ranks 1-16, 18-39, 41-63 \\(61 on [^ ]+\\): %s", ALLREDUCE_2),
      "^waits least: rank 17 ");
  cr_expect_eq(count_lines(output), 6, "%s", output);
  output = AWAIT_STATUS("--all $PPID", named(job, 63, ALLREDUCE_2), named(job, 1, ALLREDUCE_2));
  cr_expect_eq(count_lines(output), 66);

  cJSON *root = parse_json(AWAIT_STATUS("--json --timeout 20 $PPID", "jobs"));
  const cJSON *ranks = json_at(root, "jobs/0/communicators/0/ranks");
  for (int rank = 0; rank < 64; rank++) {
    const cJSON *each = cJSON_GetArrayItem(ranks, rank);
    bool is_behind = rank == SLEEPER || rank == ON_ANOTHER_BRANCH;
    cr_expect_eq(json_at(each, "pid")->valueint, job_pid(job, rank));
    cr_expect_str_eq(json_at(each, "state")->valuestring,
                     is_behind ? "behind" : (rank == STOPPED ? "stopped" : "waiting"));
  }
  cr_expect_geq(json_at(ranks, "5/in_collective/seconds")->valuedouble, 0.1);
  cr_expect_eq(json_at(root, "jobs/0/waits_least")->valueint, SLEEPER);
  cJSON_Delete(root);
  kill(job_pid(job, STOPPED), SIGCONT);
  release_and_finish(job);
}

static void one_broadcasts(test_rank *self) {
  int32_t value = 0;
  CHECK_OK(add_up(self->comm));
  arrive(self);
  /* It waits until the others are in their call, which they would not enter after the failure. */
  if (self->rank == 2) hold(self);
  CHECK_EQUAL(self->rank == 2 ? plait_broadcast(self->comm, VECTOR(&value, INT32, 1), 0, NULL)
                              : add_up(self->comm),
              PLAIT_ERR_MISMATCH);
  pause();
}

static void kill_all(running_job *job, int size) {
  for (int rank = 0; rank < size; rank++) kill_rank(job, rank);
  finish_ranks(job);
}

Test(states, a_rank_that_made_another_collective_is_named) {
  running_job *job = start_and_await((test_job){.size = 5}, one_broadcasts);
  AWAIT_STATUS("$PPID", "^  ranks 0-1, 3-4 .*: " ALLREDUCE_2);
  release(job);
  AWAIT_STATUS("$PPID", "^  FAILED: the ranks disagree",
               named(job, 2, "DIVERGED: made broadcast #2 .*, but most made allreduce #2 "),
               "^  ranks 0-1, 3-4 .*: outside plait; last collective: allreduce #2$");
  kill_all(job, 5);
}

static void shrink_after_rank_0(test_rank *self) {
  CHECK_OK(add_up(self->comm));
  arrive(self);
  if (self->rank == 0) pause();
  CHECK_EQUAL(add_up(self->comm), PLAIT_ERR_PEER_LOST);
  if (self->rank == 3) hold(self);
  plait_comm *survivors;
  CHECK_OK(plait_comm_shrink(self->comm, &survivors));
  CHECK_EQUAL(plait_comm_size(survivors), self->size - 1);
  CHECK_OK(add_up(survivors));
  replace_communicator(self, survivors);
}

Test(states, rank_0_is_lost_and_a_shrink_waits) {
  running_job *job = start_and_await((test_job){.size = 4}, shrink_after_rank_0);
  kill_rank(job, 0);
  AWAIT_STATUS("$PPID", "^  FAILED: rank 0 .* is lost", named(job, 0, "LOST"),
               "^  ranks 1-2 .*: in plait_comm_shrink, for", named(job, 3, "outside plait"));
  release_and_finish(job);
}

static void time_out(test_rank *self) {
  CHECK_OK(add_up(self->comm));
  arrive(self);
  if (self->rank != 1) {
    CHECK_OK(plait_set_next_timeout(1));
    CHECK_FAILS(add_up(self->comm), PLAIT_ERR_TIMEOUT, "never entered it");
    CHECK_EQUAL(failed_ranks(self->comm), 1 << 1);
  }
  pause();
}

/* The test asks throughout, which must neither put the timeout off nor clear the rank. */
Test(states, a_timeout_blames_the_rank_that_answers_but_never_calls) {
  running_job *job = start_and_await((test_job){.size = 3}, time_out);
  AWAIT_STATUS("$PPID", "^  FAILED: allreduce #2 timed out",
               named(job, 1, "outside plait.*; blamed for the failure$"),
               "^  ranks 0, 2 .*: outside plait; last collective: allreduce #2$");
  kill_all(job, 3);
}

static void pass_along(test_rank *self) {
  static int32_t values[1 << 20];
  DLTensor *all = VECTOR(values, INT32, 1 << 20), *one = VECTOR(values, INT32, 1);
  plait_request *posted = NULL;
  if (self->rank == 6) CHECK_OK(plait_recv(self->comm, one, 0, 9, &posted));
  arrive(self);
  if (self->rank == 0 || self->rank == 6) hold(self);
  if (self->rank == 0) CHECK_OK(plait_send(self->comm, one, 6, 9, NULL));
  if (self->rank == 0) CHECK_OK(plait_recv(self->comm, all, 5, 3, NULL));
  if (self->rank == 5) CHECK_OK(plait_send(self->comm, all, 0, 3, NULL));
  if (self->rank == 6) CHECK_OK(plait_wait(posted));
  if (self->rank > 0 && self->rank < 5)
    CHECK_OK(plait_recv(self->comm, one, self->rank - 1, 0, NULL));
  if (self->rank < 4) CHECK_OK(plait_send(self->comm, one, self->rank + 1, 0, NULL));
}

Test(states, sends_and_receives_lead_to_the_rank_that_holds_them_up) {
  running_job *job = start_and_await((test_job){.size = 7}, pass_along);
  AWAIT_STATUS(
      "$PPID", named(job, 0, "BEHIND: outside plait; no collective yet$"),
      "^  ranks 1-4 .*: in recv of 1 x int32 from rank 0 with tag 0 \\(rank 1; the others",
      named(job, 5, "in send of 1048576 x int32 to rank 0 with tag 3, for"),
      named(job, 6, "outside plait; has pending recv of 1 x int32 from rank 0 with tag 9"));
  release_and_finish(job);
}

static void leave_early(test_rank *self) {
  CHECK_OK(add_up(self->comm));
  if (self->rank == 0) replace_communicator(self, NULL);
  arrive(self);
  hold(self);
}

Test(states, a_rank_that_has_left_is_not_lost) {
  running_job *job = start_and_await((test_job){.size = 3}, leave_early);
  AWAIT_STATUS("$PPID", named(job, 0, "left"), "^  ranks 1-2 .*: outside plait");
  release_and_finish(job);
}

static void call_until_released(test_rank *self) {
  arrive(self);
  for (int32_t step = 0, ends = 0; !ends; step++) {
    if (self->rank == 2) test_sleep(0.002);
    ends = is_released(self);
    int32_t values[2] = {ends, step};
    CHECK_OK(plait_allreduce(self->comm, VECTOR(values, INT32, 2), VECTOR(values, INT32, 2), SUM_OF,
                             NULL));
    CHECK_EQUAL(values[1], step * self->size);
    ends = values[0];
  }
}

Test(states, a_job_that_runs_takes_one_line_and_its_straggler_waits_least) {
  running_job *job = start_and_await((test_job){.size = 4}, call_until_released);
  AWAIT_STATUS("$PPID", "^  ranks 0-3 .*: in and out of calls; last collective",
               "^waits least: rank 2 .*the median is (0.[3-9]|[1-9])");
  for (int round = 0, status; round < 20; round++)
    cr_assert(!matches(run_status("--timeout 20 $PPID", &status), "DIVERGED|SILENT|FAILED"));
  release_and_finish(job);
}
