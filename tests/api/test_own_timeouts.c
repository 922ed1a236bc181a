/* plait_set_next_timeout gives one call a timeout of its own, and no other call. */
#include <criterion/criterion.h>
#include <math.h>
#include <pthread.h>

#include "base/common.h"
#include "support/calls.h"

#define SHORT 0.1
#define SHORT_TEXT "after 0.1 s"
#define LATE (3 * SHORT)
#define LONG 50.0

/* ---- Every kind of call ---- */

typedef enum { COLLECTIVE, RECEIVE, LONG_SEND, PROBE, SPLIT, CALLS } timed_call;

/* The cases spend their time waiting, so each has a group and a thread of its own. */
typedef struct {
  plait_comm *group;
  timed_call call;
  bool blocks;
  double own_timeout;
  atomic_int *partner_is_done;
  pthread_t thread;
} timeout_case;

/* Rank 0 makes the call, and rank 1 the one that it waits for. */
static plait_status make_call(const timeout_case *c) {
  int rank = plait_comm_rank(c->group);
  uint8_t bytes[64 * 1024 + 1] = {0};
  const DLTensor *tensor = VECTOR(bytes, UINT8, c->call == LONG_SEND ? sizeof bytes : 1);
  plait_message_info info = {.struct_size = sizeof info};
  plait_request *request = NULL, **handle = c->blocks ? NULL : &request;
  plait_comm *made = NULL;
  plait_status status;
  if (c->call == COLLECTIVE)
    status = plait_barrier(c->group, handle);
  else if (c->call == SPLIT)
    status = plait_comm_split(c->group, rank, 0, &made);
  else if (rank == (c->call == LONG_SEND ? 0 : 1))
    status = plait_send(c->group, tensor, 1 - rank, 0, handle);
  else if (c->call == PROBE)
    status = plait_probe(c->group, 1, 0, &info, handle);
  else
    status = plait_recv(c->group, tensor, 1 - rank, 0, handle);
  while (request && !plait_test(request)) test_sleep(0.01);
  if (request) status = plait_wait(request);
  if (status == PLAIT_OK && rank == 0 && c->call == PROBE)
    CHECK_OK(plait_recv(c->group, tensor, 1, 0, NULL));
  CHECK_OK(plait_comm_destroy(made));
  return status;
}

static void *run_timed_rank(void *argument) {
  const timeout_case *c = argument;
  if (c->own_timeout > SHORT) CHECK_OK(plait_comm_set_timeout(c->group, SHORT));
  CHECK_OK(plait_set_next_timeout(c->own_timeout));
  if (c->own_timeout > SHORT) {
    CHECK_OK(make_call(c));
    CHECK(await_count(c->partner_is_done, 1, LONG));
  }
  double start = test_seconds();
  CHECK_FAILS(make_call(c), PLAIT_ERR_TIMEOUT, SHORT_TEXT, "rank 1");
  CHECK(test_seconds() - start >= SHORT);
  return NULL;
}

static void *run_partner(void *argument) {
  const timeout_case *c = argument;
  if (c->own_timeout <= SHORT) return NULL;
  test_sleep(LATE);
  CHECK_OK(make_call(c));
  ++*c->partner_is_done;
  return NULL;
}

static void time_every_kind_of_call(test_rank *self) {
  const double timeouts[] = {SHORT, LONG, INFINITY};
  timeout_case cases[(size_t)CALLS * 2 * PLAIT_LENGTH(timeouts)];
  int count = 0;
  for (timed_call call = 0; call < CALLS; call++) {
    for (int blocks = call == SPLIT; blocks < 2; blocks++) {
      for (size_t t = 0; t < PLAIT_LENGTH(timeouts); t++, count++) {
        cases[count] = (timeout_case){.call = call,
                                      .blocks = blocks,
                                      .own_timeout = timeouts[t],
                                      .partner_is_done = (atomic_int *)self->shared + count};
        CHECK_OK(plait_comm_split(self->comm, 0, 0, &cases[count].group));
      }
    }
  }
  for (timeout_case *c = cases; c < cases + count; c++)
    CHECK(pthread_create(&c->thread, NULL, self->rank ? run_partner : run_timed_rank, c) == 0);
  for (int i = 0; i < count; i++) pthread_join(cases[i].thread, NULL);
  ranks_meet(self->size);
  for (int i = 0; i < count; i++) CHECK_OK(plait_comm_destroy(cases[i].group));
}

Test(own_timeouts, may_be_shorter_longer_or_none_and_the_next_call_has_the_usual_one) {
  run_communicator((test_job){.size = 2}, time_every_kind_of_call);
}

static void shrink_twice(test_rank *self) {
  plait_comm *survivors;
  plait_comm_abort(self->comm);
  CHECK_OK(plait_comm_set_timeout(self->comm, SHORT));
  if (self->rank == 1) test_sleep(LATE);
  CHECK_OK(plait_set_next_timeout(INFINITY));
  CHECK_OK(plait_comm_shrink(self->comm, &survivors));
  CHECK_EQUAL(plait_comm_size(survivors), 2);
  CHECK_OK(plait_comm_set_timeout(survivors, 600));
  replace_communicator(self, survivors);
  ranks_meet(self->size);
  if (self->rank == 0) {
    plait_comm_abort(self->comm);
    CHECK_OK(plait_set_next_timeout(SHORT));
    CHECK_OK(plait_comm_shrink(self->comm, &survivors));
    CHECK_EQUAL(plait_comm_size(survivors), 1);
    replace_communicator(self, survivors);
  }
  ranks_meet(self->size);
}

Test(own_timeouts, decide_how_long_a_shrink_waits) {
  run_communicator((test_job){.size = 2}, shrink_twice);
}

/* The root of a broadcast waits in plait_comm_destroy until the other rank has entered it. */
static void destroy_after_a_broadcast(test_rank *self) {
  int32_t value = 0;
  const DLTensor *tensor = VECTOR(&value, INT32, 1);
  plait_comm *patient, *impatient;
  CHECK_OK(plait_comm_split(self->comm, 0, 0, &patient));
  CHECK_OK(plait_comm_split(self->comm, 0, 0, &impatient));
  CHECK_OK(plait_barrier(patient, NULL));
  CHECK_OK(plait_barrier(impatient, NULL));
  if (self->rank == 1) test_sleep(LATE);
  CHECK_OK(plait_broadcast(patient, tensor, 0, NULL));
  CHECK_OK(plait_comm_set_timeout(patient, SHORT));
  CHECK_OK(plait_set_next_timeout(INFINITY));
  CHECK_OK(plait_comm_destroy(patient));
  if (self->rank == 0) {
    CHECK_OK(plait_broadcast(impatient, tensor, 0, NULL));
    CHECK_OK(plait_set_next_timeout(SHORT));
    CHECK_FAILS(plait_comm_destroy(impatient), PLAIT_ERR_TIMEOUT, SHORT_TEXT, "rank 1");
  }
  ranks_meet(self->size);
  if (self->rank == 1) CHECK_OK(plait_comm_destroy(impatient));
}

Test(own_timeouts, decide_how_long_a_destroy_waits) {
  run_communicator((test_job){.size = 2}, destroy_after_a_broadcast);
}

/* ---- Nothing else keeps a stalled call alive ---- */

static void time_out_amid_traffic(test_rank *self) {
  const DLTensor *empty = VECTOR(NULL, INT32, 0);
  plait_request *request = NULL;
  if (self->rank == 0) {
    CHECK_OK(plait_set_next_timeout(SHORT));
    CHECK_OK(plait_recv(self->comm, empty, 1, 41, &request));
  }
  plait_status status = PLAIT_OK;
  for (int turn = self->rank; status == PLAIT_OK; turn++)
    status = (turn % 2 ? plait_recv : plait_send)(self->comm, empty, 1 - self->rank, 0, NULL);
  CHECK_FAILS(request ? plait_wait(request) : status, PLAIT_ERR_TIMEOUT, SHORT_TEXT, "tag 41");
}

Test(own_timeouts, run_out_while_other_messages_flow) {
  run_communicator((test_job){.size = 2, .deadline = 20}, time_out_amid_traffic);
}

static void queue_collectives_behind(test_rank *self) {
  if (self->rank == 0) {
    plait_request *first, *later;
    CHECK_OK(plait_set_next_timeout(SHORT));
    CHECK_OK(plait_barrier(self->comm, &first));
    for (int i = 0; i < 2000 && plait_barrier(self->comm, &later) == PLAIT_OK; i++) {
      plait_request_release(later);
      test_sleep(0.002);
    }
    CHECK(plait_comm_error(self->comm));
    CHECK_FAILS(plait_wait(first), PLAIT_ERR_TIMEOUT, SHORT_TEXT, "rank 1");
  }
  ranks_meet(self->size);
}

Test(own_timeouts, run_out_while_more_collectives_are_issued) {
  run_communicator((test_job){.size = 2}, queue_collectives_behind);
}

/* The caller never sleeps, and keeps taking the queue from the progress thread. */
static void poll_without_a_pause(test_rank *self) {
  if (self->rank == 0) {
    plait_request *request;
    CHECK_OK(plait_set_next_timeout(SHORT));
    CHECK_OK(plait_barrier(self->comm, &request));
    while (!plait_wait_for(request, 0)) continue;
    CHECK_FAILS(plait_wait(request), PLAIT_ERR_TIMEOUT, SHORT_TEXT, "rank 1");
  }
  ranks_meet(self->size);
}

Test(own_timeouts, run_out_while_the_request_is_polled) {
  run_communicator((test_job){.size = 2, .deadline = 20}, poll_without_a_pause);
}

/* ---- No other call gets it ---- */

static void end_slowly(plait_status status, const char *message, void *user) {
  (void)status, (void)message, (void)user;
  test_sleep(LATE);
}

/* The barrier's callback holds the destroy up, while the receive is still pending. */
static void destroy_with_a_receive_pending(test_rank *self) {
  if (self->rank == 0) {
    plait_request *barrier, *receive;
    CHECK_OK(plait_recv(self->comm, VECTOR(NULL, INT32, 0), 1, 0, &receive));
    CHECK_OK(plait_barrier(self->comm, &barrier));
    CHECK_OK(plait_request_on_completion(barrier, end_slowly, NULL));
    plait_request_release(barrier);
    CHECK_OK(plait_set_next_timeout(SHORT));
    replace_communicator(self, NULL);
    CHECK_FAILS(plait_wait(receive), PLAIT_ERR_ABORTED, "destroyed");
  }
  ranks_meet(self->size);
}

Test(own_timeouts, that_of_a_destroy_does_not_apply_to_pending_requests) {
  run_communicator((test_job){.size = 2}, destroy_with_a_receive_pending);
}

static void *set_a_short_timeout(void *unused) {
  CHECK_OK(plait_set_next_timeout(SHORT));
  return unused;
}

static void receive_late_after_other_timeouts(test_rank *self) {
  enum { RECEIVES = 4 };
  const DLTensor *empty = VECTOR(NULL, INT32, 0);
  if (self->rank == 1) {
    ranks_meet(self->size);
    test_sleep(LATE);
    for (int i = 0; i < RECEIVES; i++) CHECK_OK(plait_send(self->comm, empty, 0, 0, NULL));
    return;
  }
  plait_request *receives[RECEIVES];
  set_a_short_timeout(NULL);
  CHECK_OK(plait_send(self->comm, empty, 0, 0, NULL));
  CHECK_OK(plait_recv(self->comm, empty, 1, 0, &receives[0]));

  set_a_short_timeout(NULL);
  CHECK_FAILS(plait_recv(self->comm, empty, 2, 0, NULL), PLAIT_ERR_ARGUMENT, "rank 2");
  CHECK_OK(plait_recv(self->comm, empty, 1, 0, &receives[1]));

  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, set_a_short_timeout, NULL) == 0);
  pthread_join(thread, NULL);
  CHECK_OK(plait_recv(self->comm, empty, 1, 0, &receives[2]));

  CHECK_FAILS(plait_set_next_timeout(-1), PLAIT_ERR_ARGUMENT, "is -1", "above 0");
  CHECK_FAILS(plait_set_next_timeout(0), PLAIT_ERR_ARGUMENT, "is 0", "above 0");
  CHECK_FAILS(plait_set_next_timeout(-INFINITY), PLAIT_ERR_ARGUMENT, "-inf", "above 0");
  CHECK_FAILS(plait_set_next_timeout(NAN), PLAIT_ERR_ARGUMENT, "nan", "above 0");
  CHECK_OK(plait_recv(self->comm, empty, 1, 0, &receives[3]));

  ranks_meet(self->size);
  for (int i = 0; i < RECEIVES; i++) CHECK_OK(plait_wait(receives[i]));
}

Test(own_timeouts, do_not_pass_from_an_earlier_call_a_refused_one_a_thread_or_a_bad_value) {
  run_communicator((test_job){.size = 2}, receive_late_after_other_timeouts);
}
