/* A job that is stopped as a whole, for longer than its timeout and its keep-alive time, goes on
 * when it is resumed. */
#include <signal.h>

#include "net/fixture.h"
#include "support/calls.h"

enum { RANKS = 3, LATE_RANK = 1 };
#define TIMEOUT 3.0

typedef struct {
  atomic_int ready, resumed;
} shared_state;

static void in_a_collective(test_rank *self) {
  check_call(self->comm, (test_call){.count = 100000});
}

static void in_a_receive(test_rank *self) {
  check_call(self->comm, (test_call){.kind = RING_SEND_RECV, .count = 100000});
}

/* Nobody waits for the requests before the job is resumed, so the progress thread has them. */
static void in_requests(test_rank *self) {
  shared_state *shared = self->shared;
  int resumed = shared->resumed;
  prepared_call *calls[] = {call_prepare(self->comm, (test_call){.count = 100000}),
                            call_prepare(self->comm, (test_call){.kind = RING_SEND_RECV})};
  plait_request *requests[2];
  for (int i = 0; i < 2; i++) CHECK_OK(call_issue(calls[i], &requests[i]));
  CHECK(self->rank == LATE_RANK || await_count(&shared->resumed, resumed + 1, 60));
  for (int i = 0; i < 2; i++) CHECK_OK(call_finish(calls[i], plait_wait(requests[i])));
}

static void in_a_split(test_rank *self) {
  plait_comm *group;
  CHECK_OK(plait_comm_split(self->comm, 0, 0, &group));
  replace_communicator(self, group);
}

static void in_a_shrink(test_rank *self) {
  plait_comm *survivors;
  CHECK_OK(plait_comm_shrink(self->comm, &survivors));
  CHECK_EQUAL(plait_comm_size(survivors), RANKS);
  replace_communicator(self, survivors);
}

/* After a broadcast, destroying waits until every rank has entered it. */
static void in_destroy(test_rank *self) {
  check_call(self->comm, (test_call){.kind = BROADCAST, .count = 1});
  replace_communicator(self, NULL);
}

static const test_rank_fn steps[] = {in_a_collective, in_a_receive, in_requests,
                                     in_a_split,      in_a_shrink,  in_destroy};

/* One rank is late for each step, so the others are waiting for it when the job is stopped. */
static void take_steps(test_rank *self) {
  shared_state *shared = self->shared;
  for (int step = 0; step < (int)PLAIT_LENGTH(steps); step++) {
    rank_case("step %d", step);
    shared->ready++;
    CHECK(self->rank != LATE_RANK || await_count(&shared->resumed, step + 1, 60));
    steps[step](self);
  }
}

static void suspend_in_every_step(test_job settings) {
  settings.size = RANKS;
  settings.timeout = TIMEOUT;
  settings.deadline = 100;
  settings.environment = (const char *const[]){"PLAIT_KEEPALIVE=3", NULL};
  running_job *job = start_communicator(settings, take_steps);
  shared_state *shared = job_shared(job);
  for (int step = 1; step <= (int)PLAIT_LENGTH(steps); step++) {
    if (!await_count(&shared->ready, step * RANKS, 20)) break;
    test_sleep(0.2);
    for (int rank = 0; rank < RANKS; rank++) kill(job_pid(job, rank), SIGSTOP);
    test_sleep(1.5 * TIMEOUT);
    for (int rank = 0; rank < RANKS; rank++) kill(job_pid(job, rank), SIGCONT);
    /* A rank that held the stop against the late one would have blamed it by then. */
    test_sleep(1);
    shared->resumed++;
  }
  finish_ranks(job);
}

Test(suspension, a_job_on_shared_memory_goes_on, .timeout = 120) {
  suspend_in_every_step((test_job){0});
}

Test(suspension, a_job_on_tcp_goes_on, .timeout = 120) {
  suspend_in_every_step((test_job){.transport = "tcp"});
}

/* To the running clock, a process in which nobody reads it is stopped. */
FixtureTest(suspension, a_handshake_keeps_the_time_that_it_had_left) {
  open_pair(false);
  connect_foreign(entries[1].addresses[0]);
  run_until(&acceptor_of(1)->pending_count, 1, 15);
  test_sleep(plait_time_to_seconds(PLAIT_MAX_PENDING_TIME) + 0.5);
  run_for(0.3);
  cr_assert_eq(acceptor_of(1)->pending_count, 1);
}
