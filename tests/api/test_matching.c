/* Matching is fair among senders, and its cost does not grow with what is pending. */
#include <criterion/criterion.h>
#include <stdlib.h>

#include "support/calls.h"
#include "support/resources.h"

/* ---- Fairness ---- */

enum { WORKERS = 6, SHARE = 20 };

/* The server takes a request only when every worker has sent one. So the shares depend on the
 * matching alone, and not on how the kernel schedules the workers. */
static void serve(const test_rank *self, const atomic_int *asked) {
  int served[WORKERS + 1] = {0};
  for (int32_t turn = 0; turn < WORKERS * (SHARE + 1); turn++) {
    int32_t from = -1, goes_on = turn < WORKERS * SHARE;
    if (goes_on) CHECK(await_count(asked, WORKERS + turn, 30));
    CHECK_OK(plait_recv_any(self->comm, VECTOR(NULL, INT32, 0), &from, 0, NULL));
    CHECK_OK(plait_send(self->comm, VECTOR(&goes_on, INT32, 1), from, 0, NULL));
    served[from] += goes_on;
  }
  for (int worker = 1; worker <= WORKERS; worker++)
    CHECK_THAT(served[worker] >= SHARE / 2 && served[worker] <= 2 * SHARE,
               "worker %d was served %d times in %d", worker, served[worker], WORKERS * SHARE);
}

static void serve_or_ask(test_rank *self) {
  atomic_int *asked = self->shared;
  if (self->rank == 0) serve(self, asked);
  for (int32_t goes_on = self->rank != 0; goes_on;) {
    CHECK_OK(plait_send(self->comm, VECTOR(NULL, INT32, 0), 0, 0, NULL));
    ++*asked;
    CHECK_OK(plait_recv(self->comm, VECTOR(&goes_on, INT32, 1), 0, 0, NULL));
  }
}

Test(matching, serves_the_senders_of_a_receive_from_any_source_equally) {
  run_communicator((test_job){.size = WORKERS + 1}, serve_or_ask);
  run_communicator((test_job){.size = WORKERS + 1, .transport = "tcp"}, serve_or_ask);
}

/* ---- Cost ---- */

enum { SENDERS = 2, FEW = 4000, MANY = SANITIZED ? 30000 : 100000, LAST_TAG = -1 };

/* Every message has a tag of its own, which is also its value. If the receives are posted first,
 * the messages go eagerly. Otherwise the credits run out, and most go by rendezvous. Gives the
 * processor time for each message. */
static double pass_messages(const test_rank *self, int32_t count, bool reversed, bool posts_first) {
  int32_t *values = calloc((size_t)count, sizeof *values);
  plait_request **requests = calloc((size_t)count, sizeof(plait_request *));
  const DLTensor *empty = VECTOR(NULL, INT32, 0);
  ranks_meet(self->size);
  double start = processor_seconds();
  if (self->rank == 0) {
    for (int from = 1; !posts_first && from <= SENDERS; from++)
      CHECK_OK(plait_recv(self->comm, empty, from, LAST_TAG, NULL));
    for (int32_t i = 0; i < count; i++) {
      int32_t tag = reversed ? count - 1 - i : i;
      CHECK_OK(plait_recv(self->comm, VECTOR(&values[tag], INT32, 1), 1 + tag % SENDERS, tag,
                          &requests[tag]));
    }
    if (posts_first) ranks_meet(self->size);
  } else {
    if (posts_first) ranks_meet(self->size);
    for (int32_t tag = self->rank - 1; tag < count; tag += SENDERS) {
      values[tag] = tag;
      CHECK_OK(plait_send(self->comm, VECTOR(&values[tag], INT32, 1), 0, tag,
                          posts_first ? NULL : &requests[tag]));
    }
    if (!posts_first) CHECK_OK(plait_send(self->comm, empty, 0, LAST_TAG, NULL));
  }
  for (int32_t tag = 0; tag < count; tag++) {
    if (!requests[tag]) continue;
    CHECK_OK(plait_wait(requests[tag]));
    CHECK_EQUAL(values[tag], tag);
  }
  free(values);
  free(requests);
  return (processor_seconds() - start) / count;
}

/* A search through what is pending would make the second cost hundreds of times the first. */
static void compare_few_with_many(test_rank *self) {
  bool posts_first = *(const bool *)self->argument;
  double few = pass_messages(self, FEW, false, posts_first);
  double many = pass_messages(self, MANY, true, posts_first);
  CHECK_THAT(many < 40 * few, "a message costs %g s among %d, but %g s among %d", many, MANY, few,
             FEW);
}

Test(matching, costs_no_more_with_many_posted_receives) {
  run_communicator((test_job){.size = SENDERS + 1, .argument = &(bool){true}},
                   compare_few_with_many);
}

Test(matching, costs_no_more_with_many_unexpected_messages_taken_in_reverse) {
  run_communicator((test_job){.size = SENDERS + 1, .argument = &(bool){false}},
                   compare_few_with_many);
}
