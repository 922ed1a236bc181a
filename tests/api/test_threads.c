/* Threads that share a communicator hand its queues to each other and to the progress threads. */
#include <criterion/criterion.h>
#include <pthread.h>

#include "support/calls.h"

enum { THREADS = 3, ROUNDS = 150, LONG_COUNT = 20000 };
typedef enum { BLOCKS, WAITS, POLLS, TESTS, RELEASES, WAYS } way;

typedef struct {
  const test_rank *self;
  int32_t tag;
  pthread_t thread;
  int32_t in[LONG_COUNT], out[LONG_COUNT];
} worker;

static void note_ending(plait_status status, const char *message, void *user) {
  CHECK_THAT(status == PLAIT_OK, "%s", message);
  ++*(atomic_int *)user;
}

static void finish(plait_request *request, way how) {
  atomic_int ended = 0;
  while (how == POLLS && !plait_wait_for(request, 50e-6)) continue;
  while (how == TESTS && !plait_test(request)) test_sleep(20e-6);
  if (how == RELEASES) {
    CHECK_OK(plait_request_on_completion(request, note_ending, &ended));
    plait_request_release(request);
    while (!ended) test_sleep(20e-6);
  } else if (request) {
    CHECK_OK(plait_wait(request));
  }
}

static void *exchange(void *argument) {
  worker *w = argument;
  plait_comm *comm = w->self->comm;
  int other = 1 - w->self->rank;
  uint64_t state = 1 + 2 * (uint64_t)w->tag + (uint64_t)other;
  for (int32_t round = 0; round < ROUNDS; round++) {
    int64_t count = round % 8 ? 1 : LONG_COUNT;
    way how = (way)test_random_below(&state, WAYS);
    plait_request *send, *receive = NULL;
    w->in[count - 1] = round * THREADS + w->tag;
    CHECK_OK(plait_send(comm, VECTOR(w->in, INT32, count), other, w->tag, &send));
    CHECK_OK(plait_recv(comm, VECTOR(w->out, INT32, count), other, w->tag,
                        how == BLOCKS ? NULL : &receive));
    finish(receive, how);
    finish(send, (way)test_random_below(&state, WAYS));
    CHECK_EQUAL(w->out[count - 1], round * THREADS + w->tag);
  }
  return NULL;
}

static void exchange_on_several_threads(test_rank *self) {
  static worker workers[THREADS];
  for (int32_t i = 0; i < THREADS; i++) {
    workers[i].self = self;
    workers[i].tag = i;
    CHECK(pthread_create(&workers[i].thread, NULL, exchange, &workers[i]) == 0);
  }
  for (int i = 0; i < THREADS; i++) pthread_join(workers[i].thread, NULL);
}

Test(threads, exchange_messages_at_once_and_wait_in_every_way) {
  run_on_each_transport((test_job){.size = 2, .timeout = 20}, exchange_on_several_threads);
}

typedef struct {
  plait_comm *comm;
  atomic_int started, ended;
} endless_chain;

/* The receive is pending until the send, so that its callback is left to the queue's driver. */
static void go_on_until_refused(plait_status status, const char *message, void *user) {
  endless_chain *chain = user;
  CHECK_THAT(status == PLAIT_OK || status == PLAIT_ERR_ABORTED, "%s", message);
  chain->ended++;
  plait_request *request;
  if (plait_recv(chain->comm, VECTOR(NULL, INT32, 0), 0, 0, &request) != PLAIT_OK) return;
  chain->started++;
  CHECK_OK(plait_request_on_completion(request, go_on_until_refused, chain));
  plait_request_release(request);
  if (plait_send(chain->comm, VECTOR(NULL, INT32, 0), 0, 0, &request) == PLAIT_OK)
    plait_request_release(request);
}

static void *wait_until_aborted(void *request) {
  CHECK_FAILS(plait_wait(request), PLAIT_ERR_ABORTED, "destroyed");
  return NULL;
}

static void destroy_amid_callbacks_and_waits(test_rank *self) {
  for (int round = 0; round < 100; round++) {
    endless_chain chain = {.started = 1};
    plait_request *never;
    pthread_t thread;
    CHECK_OK(plait_comm_split(self->comm, 0, 0, &chain.comm));
    CHECK_OK(plait_recv(chain.comm, VECTOR(NULL, INT32, 0), 0, 1, &never));
    CHECK(pthread_create(&thread, NULL, wait_until_aborted, never) == 0);
    go_on_until_refused(PLAIT_OK, NULL, &chain);
    if (round % 4) test_sleep(round * 5e-6);
    CHECK_OK(plait_comm_destroy(chain.comm));
    CHECK_EQUAL(chain.ended, chain.started);
    pthread_join(thread, NULL);
  }
}

Test(threads, destroy_ends_every_request_once_while_callbacks_start_more) {
  run_communicator((test_job){.size = 1}, destroy_amid_callbacks_and_waits);
}
