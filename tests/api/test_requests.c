/* Calls in the background: waiting, testing, callbacks, and what ends them. */
#include <criterion/criterion.h>
#include <math.h>

#include "support/calls.h"

static void keep_many_outstanding(test_rank *self) {
  enum { CALLS = 120 };
  prepared_call *calls[CALLS];
  plait_request *requests[CALLS] = {0};
  uint64_t state = self->rank;
  for (int i = 0; i < CALLS; i++)
    calls[i] = call_prepare(self->comm, random_call(self->comm, i, i % 8 ? 4000 : 300000));
  /* Each rank chooses for itself which calls block. */
  for (int i = 0; i < CALLS; i++)
    CHECK_OK(call_issue(calls[i], test_random_below(&state, 12) ? &requests[i] : NULL));
  for (int turn = 0; turn < CALLS; turn++) {
    int i = self->rank % 2 ? turn : CALLS - 1 - turn;
    CHECK_OK(call_finish(calls[i], requests[i] ? plait_wait(requests[i]) : PLAIT_OK));
  }
}

Test(requests, many_mix_with_blocking_calls_and_are_awaited_in_any_order) {
  run_communicator((test_job){.size = 1}, keep_many_outstanding);
  run_on_each_transport((test_job){.size = 5}, keep_many_outstanding);
}

static void record(plait_status status, const char *message, void *user) {
  atomic_int *endings = user;
  CHECK((status == PLAIT_OK) == (message == NULL));
  endings[status]++;
}

/* Nothing calls plait between the start and the callback. */
static void compute_meanwhile(test_rank *self) {
  for (call_kind kind = 0; kind < CALL_KINDS; kind++) {
    atomic_int done = 0;
    plait_request *request;
    prepared_call *call = call_prepare(self->comm, (test_call){.kind = kind, .count = 200000});
    CHECK_OK(call_issue(call, &request));
    CHECK_OK(plait_request_on_completion(request, record, &done));
    CHECK(await_count(&done, 1, 20));
    ranks_meet(self->size);
    CHECK_OK(call_finish(call, plait_wait(request)));
    CHECK_EQUAL(done, 1);
  }
}

Test(requests, finish_while_the_caller_makes_no_call) {
  run_on_each_transport((test_job){.size = 3}, compute_meanwhile);
}

static void wait_with_a_limit(test_rank *self) {
  prepared_call *call = call_prepare(self->comm, (test_call){.count = 10});
  plait_request *request;
  if (self->rank == 1) ranks_meet(self->size);
  CHECK_OK(call_issue(call, &request));
  if (self->rank == 0) {
    double start = test_seconds();
    CHECK(!plait_wait_for(request, 0.05));
    CHECK(test_seconds() - start >= 0.05);
    CHECK(!plait_wait_for(request, 0) && !plait_wait_for(request, -1) && !plait_test(request));
    ranks_meet(self->size);
    while (!plait_test(request)) test_sleep(0.001);
  }
  CHECK(plait_wait_for(request, INFINITY) && plait_test(request) && plait_wait_for(request, 0));
  atomic_int done = 0;
  CHECK_OK(plait_request_on_completion(request, record, &done));
  CHECK_EQUAL(done, 1);
  CHECK_OK(call_finish(call, plait_wait(request)));
}

Test(requests, go_on_after_a_wait_gives_up) {
  run_on_each_transport((test_job){.size = 2}, wait_with_a_limit);
}

static void record_slowly(plait_status status, const char *message, void *user) {
  test_sleep(0.002);
  record(status, message, user);
}

static void wait_for_callbacks(test_rank *self) {
  for (int i = 0; i < 20; i++) {
    atomic_int done = 0;
    plait_request *request;
    CHECK_OK(plait_barrier(self->comm, &request));
    CHECK_OK(plait_request_on_completion(request, record_slowly, &done));
    CHECK_FAILS(plait_request_on_completion(request, record, &done), PLAIT_ERR_ARGUMENT,
                "callback");
    if (i % 2) test_sleep(0.001);
    CHECK_OK(plait_wait(request));
    CHECK_EQUAL(done, 1);
  }
}

Test(requests, have_one_callback_which_ends_before_the_wait) {
  run_on_each_transport((test_job){.size = 2}, wait_for_callbacks);
}

enum { CHAIN_LENGTH = 25 };
typedef struct {
  plait_comm *comm;
  int32_t value;
  atomic_int links;
} chain;

static void extend_chain(plait_status status, const char *message, void *user) {
  chain *work = user;
  CHECK_THAT(status == PLAIT_OK, "%s", message);
  if (work->links++ == CHAIN_LENGTH) return;
  plait_request *request;
  const DLTensor *tensor = VECTOR(&work->value, INT32, 1);
  CHECK_OK(plait_allreduce(work->comm, tensor, tensor, SUM_OF, &request));
  CHECK_OK(plait_request_on_completion(request, extend_chain, work));
  plait_request_release(request);
}

static void chain_through_callbacks(test_rank *self) {
  chain work = {.comm = self->comm, .value = 1};
  extend_chain(PLAIT_OK, NULL, &work);
  CHECK(await_count(&work.links, CHAIN_LENGTH + 1, 20));
  CHECK_EQUAL(work.value, 1 << CHAIN_LENGTH);
}

Test(requests, a_callback_starts_and_releases_the_next) {
  run_on_each_transport((test_job){.size = 2}, chain_through_callbacks);
}

static void reuse_descriptors(test_rank *self) {
  int32_t own[2] = {10 + self->rank, 20}, all[3] = {0};
  int64_t counts[] = {1, 2};
  DLTensor *in = VECTOR(own, INT32, counts[self->rank]), *out = VECTOR(all, INT32, 3);
  plait_request *barrier, *request;
  if (self->rank == 1) ranks_meet(self->size);
  CHECK_OK(plait_barrier(self->comm, &barrier));
  CHECK_OK(plait_allgatherv(self->comm, in, out, counts, &request));
  counts[0] = counts[1] = in->shape[0] = out->shape[0] = -1;
  *in = *out = (DLTensor){0};
  plait_request_release(barrier);
  if (self->rank == 0) ranks_meet(self->size);
  CHECK_OK(plait_wait(request));
  CHECK(all[0] == 10 && all[1] == 11 && all[2] == 20);
}

Test(requests, copy_their_descriptors_and_counts) {
  run_communicator((test_job){.size = 2}, reuse_descriptors);
}

static void destroy_with_work_pending(test_rank *self) {
  if (self->rank != 0) {
    ranks_meet(self->size);
    CHECK_FAILS(try_call(self->comm, (test_call){.count = 300000}), PLAIT_ERR_PEER_LOST, "rank 0");
    return;
  }
  atomic_int endings[PLAIT_ERR_NO_MEMORY + 1] = {0};
  const call_kind kinds[] = {ALLREDUCE, RING_SEND_RECV, BARRIER};
  prepared_call *calls[3];
  plait_request *requests[3];
  for (int i = 0; i < 3; i++) {
    calls[i] = call_prepare(self->comm, (test_call){.kind = kinds[i], .count = 300000});
    CHECK_OK(call_issue(calls[i], &requests[i]));
    CHECK_OK(plait_request_on_completion(requests[i], record, endings));
  }
  plait_request_release(requests[2]);
  replace_communicator(self, NULL);
  CHECK_EQUAL(endings[PLAIT_ERR_ABORTED], 3);
  for (int i = 0; i < 2; i++) {
    CHECK(plait_test(requests[i]));
    CHECK_FAILS(plait_wait(requests[i]), PLAIT_ERR_ABORTED, "destroy");
  }
  for (int i = 0; i < 3; i++) call_finish(calls[i], PLAIT_ERR_ABORTED);
  ranks_meet(self->size);
}

Test(requests, end_as_aborted_when_their_communicator_is_destroyed) {
  run_on_each_transport((test_job){.size = 3, .timeout = 10}, destroy_with_work_pending);
}
