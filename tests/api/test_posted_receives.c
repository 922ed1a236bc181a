/* A receive for a stop message stays posted, while its sender sends other messages and leaves. */
#include <criterion/criterion.h>

#include "support/calls.h"

enum { STOP_TAG = 99, MESSAGES = 5 };
typedef enum { UNTOUCHED, TESTED, GIVEN_A_CALLBACK, USES } request_use;

static void record(plait_status status, const char *message, void *user) {
  (void)message;
  *(atomic_int *)user = status;
}

static void send_and_leave(plait_comm *group) {
  for (int32_t i = 0; i < MESSAGES; i++)
    CHECK_OK(plait_send(group, VECTOR(&i, INT32, 1), 0, i, NULL));
  CHECK_OK(plait_comm_destroy(group));
}

/* Each use of the request has a group for a receive from rank 1, and one for any source. */
static void take_data_behind_a_stop_receive(test_rank *self) {
  enum { CASES = 2 * USES };
  plait_comm *groups[CASES];
  plait_request *stops[CASES];
  atomic_int endings[CASES] = {0};
  const DLTensor *empty = VECTOR(NULL, INT32, 0);
  for (int i = 0; i < CASES; i++) {
    CHECK_OK(plait_comm_split(self->comm, 0, 0, &groups[i]));
    if (self->rank == 1) continue;
    CHECK_OK(i < USES ? plait_recv(groups[i], empty, 1, STOP_TAG, &stops[i])
                      : plait_recv_any(groups[i], empty, NULL, STOP_TAG, &stops[i]));
    if (i % USES == TESTED) CHECK(!plait_test(stops[i]));
    if (i % USES == GIVEN_A_CALLBACK)
      CHECK_OK(plait_request_on_completion(stops[i], record, &endings[i]));
  }
  ranks_meet(self->size);
  for (int i = 0; self->rank == 1 && i < CASES; i++) send_and_leave(groups[i]);
  ranks_meet(self->size);
  if (self->rank == 1) return;

  test_sleep(0.3); /* for the progress threads to see that rank 1 has left */
  for (int i = 0; i < CASES; i++) {
    rank_case("case %d", i);
    for (int32_t tag = MESSAGES - 1, value = -1; tag >= 0; tag--) {
      CHECK_OK(plait_recv(groups[i], VECTOR(&value, INT32, 1), 1, tag, NULL));
      CHECK_EQUAL(value, tag);
    }
  }
  for (int i = 0; i < CASES; i++) {
    rank_case("the end of case %d", i);
    while (i % USES == TESTED && !plait_test(stops[i])) test_sleep(0.001);
    if (i % USES == GIVEN_A_CALLBACK) CHECK(await_count(&endings[i], PLAIT_ERR_PEER_LOST, 30));
    if (i % USES == UNTOUCHED) CHECK(!plait_comm_error(groups[i]));
    CHECK_FAILS(plait_wait(stops[i]), PLAIT_ERR_PEER_LOST, "tag 99", "rank 1");
    CHECK_OK(plait_comm_destroy(groups[i]));
  }
}

Test(posted_receives, lose_no_data_of_a_rank_that_has_left_and_fail_when_they_are_needed) {
  run_communicator((test_job){.size = 2}, take_data_behind_a_stop_receive);
  run_communicator((test_job){.size = 2, .transport = "tcp"}, take_data_behind_a_stop_receive);
}

static void block_with_data_untaken(test_rank *self) {
  if (self->rank == 1) {
    send_and_leave(self->comm);
    self->comm = NULL;
    return;
  }
  CHECK_FAILS(plait_recv(self->comm, VECTOR(NULL, INT32, 0), 1, STOP_TAG, NULL),
              PLAIT_ERR_PEER_LOST, "tag 99", "rank 1", "destroyed");
}

Test(posted_receives, fail_at_once_if_the_program_blocks_on_them) {
  run_on_each_transport((test_job){.size = 2}, block_with_data_untaken);
}
