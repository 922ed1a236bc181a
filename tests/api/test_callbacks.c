/* The program's own code inside plait: it holds up nothing else, it does not nest, and it runs only
 * on the threads that plait.h names. */
#include <criterion/criterion.h>
#include <pthread.h>
#include <signal.h>

#include "support/calls.h"

/* ---- Slow code ---- */

static atomic_int entered, released;

static void stay_until_released(void) {
  entered++;
  CHECK(await_count(&released, 1, 50));
}

static void slow_callback(plait_status status, const char *message, void *user) {
  (void)user;
  CHECK_THAT(status == PLAIT_OK, "%s", message);
  stay_until_released();
}

static int32_t slow_reduce(void *x, const void *y, size_t n, void *is_slow) {
  (void)x, (void)y, (void)n;
  if (is_slow) stay_until_released();
  return 0;
}

static plait_reduction *create_reduction(bool is_slow) {
  plait_reduction *reduction = plait_reduction_create("first");
  CHECK_OK(plait_reduction_set(reduction, INT32, slow_reduce, is_slow ? reduction : NULL));
  return reduction;
}

static void note_ending(plait_status status, const char *message, void *user) {
  CHECK_THAT(status == PLAIT_OK, "%s", message);
  ++*(atomic_int *)user;
}

static void finish_a_barrier_in_the_background(plait_comm *comm) {
  atomic_int ended = 0;
  plait_request *request;
  CHECK_OK(plait_barrier(comm, &request));
  CHECK_OK(plait_request_on_completion(request, note_ending, &ended));
  CHECK(await_count(&ended, 1, 30));
  CHECK_OK(plait_wait(request));
}

/* Rank 0's code does not return until all the rest has happened. */
static void go_on_beside_slow_code(test_rank *self) {
  bool in_reduction = *(const bool *)self->argument;
  int32_t value = 0;
  const DLTensor *tensor = VECTOR(&value, INT32, 1);
  plait_reduction *reduction = create_reduction(in_reduction && self->rank == 0);
  plait_comm *held_up, *fresh;
  plait_request *request = NULL;
  CHECK_OK(plait_comm_split(self->comm, 0, 0, &held_up));
  if (self->rank == 0) {
    CHECK_OK(plait_reduce(held_up, tensor, tensor, reduction, 0, &request));
    if (!in_reduction) CHECK_OK(plait_request_on_completion(request, slow_callback, NULL));
  }
  ranks_meet(self->size);
  if (self->rank == 0)
    CHECK(await_count(&entered, 1, 30));
  else
    CHECK_OK(plait_reduce(held_up, tensor, NULL, reduction, 0, NULL));

  CHECK_OK(plait_comm_split(self->comm, 0, 0, &fresh));
  check_every_kind(fresh, 0);
  finish_a_barrier_in_the_background(fresh);
  CHECK_OK(plait_barrier(fresh, NULL));
  CHECK_OK(plait_comm_destroy(fresh));
  check_call(held_up, (test_call){.kind = RING_SEND_RECV, .count = 100000});

  ranks_meet(self->size);
  if (self->rank == 2) (void)raise(SIGKILL);
  CHECK_FAILS(plait_barrier(self->comm, NULL), PLAIT_ERR_PEER_LOST, "rank 2");
  while (!plait_comm_error(held_up)) test_sleep(0.001);
  CHECK(!request || !plait_test(request));
  released++;
  /* The death may or may not count against the calls on this group. */
  if (request) (void)plait_wait(request);
  (void)plait_comm_destroy(held_up);
  plait_reduction_destroy(reduction);
}

Test(callbacks, a_slow_one_or_a_slow_reduction_delays_no_connection_failure_or_other_queue) {
  for (int in_reduction = 0; in_reduction < 2; in_reduction++)
    run_communicator((test_job){.size = 3, .dying = 1 << 2, .argument = &(bool){in_reduction}},
                     go_on_beside_slow_code);
}

/* ---- Which thread ---- */

static _Thread_local bool is_starting_a_request;

static void check_thread(plait_status status, const char *message, void *user) {
  CHECK(!is_starting_a_request);
  note_ending(status, message, user);
}

static void *broadcast_meanwhile(void *comm) {
  atomic_int ended = 0;
  int32_t value = 0;
  plait_request *request;
  CHECK(await_count(&entered, 1, 30));
  CHECK_OK(plait_broadcast(comm, VECTOR(&value, INT32, 1), 0, &request));
  CHECK_OK(plait_request_on_completion(request, check_thread, &ended));
  released++;
  CHECK(await_count(&ended, 1, 30));
  CHECK_OK(plait_wait(request));
  return NULL;
}

/* Rank 1's data has come, so rank 0 reduces it while it starts its request. Meanwhile another
 * thread issues a request that needs no waiting either. A thread that starts a request may hold a
 * lock which that request's callback needs. */
static void start_while_another_thread_does(test_rank *self) {
  int32_t value = 0;
  const DLTensor *tensor = VECTOR(&value, INT32, 1);
  plait_reduction *reduction = create_reduction(self->rank == 0);
  CHECK_OK(plait_barrier(self->comm, NULL));
  if (self->rank == 1) {
    CHECK_OK(plait_reduce(self->comm, tensor, NULL, reduction, 0, NULL));
    ranks_meet(self->size);
    CHECK_OK(plait_broadcast(self->comm, tensor, 0, NULL));
  } else {
    pthread_t thread;
    plait_request *request;
    CHECK(pthread_create(&thread, NULL, broadcast_meanwhile, self->comm) == 0);
    ranks_meet(self->size);
    is_starting_a_request = true;
    CHECK_OK(plait_reduce(self->comm, tensor, tensor, reduction, 0, &request));
    is_starting_a_request = false;
    pthread_join(thread, NULL);
    CHECK_OK(plait_wait(request));
  }
  plait_reduction_destroy(reduction);
}

Test(callbacks, never_run_inside_the_start_of_another_request) {
  run_communicator((test_job){.size = 2}, start_while_another_thread_does);
}

/* ---- Chains ---- */

enum { CHAIN_LENGTH = 100000 };
typedef enum { OF_BARRIERS, OF_MESSAGES, WITH_WAITS, CHAIN_KINDS } chain_kind;

typedef struct {
  plait_comm *comm;
  chain_kind kind;
  atomic_int started, waited_for;
} chain;

static _Thread_local int depth;

/* Inside a callback, the callback of a request that has ended is put off. It must still have run
 * when the wait for that request returns. */
static void wait_for_a_deferred_callback(chain *c) {
  int before = c->waited_for;
  plait_request *request;
  CHECK_OK(plait_barrier(c->comm, &request));
  CHECK(plait_test(request));
  CHECK_OK(plait_request_on_completion(request, note_ending, &c->waited_for));
  CHECK_EQUAL(c->waited_for, before);
  CHECK_OK(plait_wait(request));
  CHECK_EQUAL(c->waited_for, before + 1);
}

static void extend(plait_status status, const char *message, void *user);

static void start_next(chain *c) {
  int number = c->started++;
  if (number == CHAIN_LENGTH) return;
  plait_request *request;
  if (c->kind == OF_MESSAGES)
    CHECK_OK(
        (number % 2 ? plait_recv : plait_send)(c->comm, VECTOR(NULL, INT32, 0), 0, 0, &request));
  else
    CHECK_OK(plait_barrier(c->comm, &request));
  CHECK_OK(plait_request_on_completion(request, extend, c));
  plait_request_release(request);
}

static void extend(plait_status status, const char *message, void *user) {
  chain *c = user;
  CHECK_THAT(status == PLAIT_OK, "%s", message);
  CHECK_EQUAL(++depth, 1);
  if (c->kind == WITH_WAITS) wait_for_a_deferred_callback(c);
  start_next(c);
  depth--;
}

static void *run_chain(void *argument) {
  chain *c = argument;
  start_next(c);
  CHECK(await_count(&c->started, CHAIN_LENGTH + 1, 50));
  return NULL;
}

static void run_chains_on_a_small_stack(test_rank *self) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  CHECK(pthread_attr_setstacksize(&attributes, (size_t)256 * 1024) == 0);
  for (chain_kind kind = 0; kind < CHAIN_KINDS; kind++) {
    rank_case("chain %d", kind);
    chain c = {.kind = kind};
    CHECK_OK(plait_comm_split(self->comm, 0, 0, &c.comm));
    pthread_t thread;
    CHECK(pthread_create(&thread, &attributes, run_chain, &c) == 0);
    pthread_join(thread, NULL);
    CHECK_OK(plait_comm_destroy(c.comm));
    CHECK_EQUAL(c.waited_for, kind == WITH_WAITS ? CHAIN_LENGTH : 0);
  }
  pthread_attr_destroy(&attributes);
}

Test(callbacks, chains_of_100000_requests_do_not_nest) {
  run_communicator((test_job){.size = 1}, run_chains_on_a_small_stack);
}
