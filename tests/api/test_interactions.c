/* Features in combination: refusals and failures, callbacks and destroy, sends and collectives. */
#include <criterion/criterion.h>
#include <string.h>
#include <sys/resource.h>

#include "support/communicator.h"
#include "support/tensors.h"

static void refuse_after_learning_of_a_later_failure(test_rank *self) {
  CHECK_OK(plait_barrier(self->comm, NULL));
  int32_t value = 0;
  if (self->rank == 0) {
    for (value = 111; value <= 222; value += 111)
      CHECK_OK(plait_broadcast(self->comm, VECTOR(&value, INT32, 1), 0, NULL));
    plait_comm_abort(self->comm);
  } else {
    while (!plait_comm_error(self->comm)) test_sleep(0.001);
    CHECK_FAILS(plait_broadcast(self->comm, NULL, 0, NULL), PLAIT_ERR_ARGUMENT, "NULL");
    CHECK(plait_broadcast(self->comm, VECTOR(&value, INT32, 1), 0, NULL) != PLAIT_OK);
  }
  ranks_meet(2);
  (void)plait_comm_destroy(self->comm);
  self->comm = NULL;
}

Test(interactions, a_refused_call_uses_its_number_also_once_a_failure_is_known) {
  run_communicator((test_job){.size = 2}, refuse_after_learning_of_a_later_failure);
}

typedef struct {
  plait_comm *comm;
  plait_status barrier, receive;
} attempts;

static void start_more(plait_status status, const char *message, void *user) {
  (void)status, (void)message;
  static int32_t value;
  attempts *made = user;
  plait_request *request = NULL;
  made->barrier = plait_barrier(made->comm, &request);
  made->receive = plait_recv(made->comm, VECTOR(&value, INT32, 1), 0, 0, &request);
}

static void destroy_under_a_callback(test_rank *self) {
  int32_t value = 0;
  attempts made = {.comm = self->comm};
  plait_request *request = NULL;
  CHECK_OK(plait_recv(self->comm, VECTOR(&value, INT32, 1), 0, 0, &request));
  CHECK_OK(plait_request_on_completion(request, start_more, &made));
  replace_communicator(self, NULL);
  CHECK_EQUAL(plait_wait(request), PLAIT_ERR_ABORTED);
  CHECK_EQUAL(made.barrier, PLAIT_ERR_ABORTED);
  CHECK_EQUAL(made.receive, PLAIT_ERR_ABORTED);
}

Test(interactions, a_callback_cannot_start_work_on_a_communicator_that_is_being_destroyed) {
  run_communicator((test_job){.size = 1}, destroy_under_a_callback);
}

static void send_before_a_barrier(test_rank *self, int32_t messages, int64_t length) {
  static int32_t values[16384];
  rank_case("%d messages of %d", messages, (int)length);
  for (int32_t i = 0; self->rank == 0 && i < messages; i++) {
    values[length - 1] = i;
    CHECK_OK(plait_send(self->comm, VECTOR(values, INT32, length), 1, 0, NULL));
  }
  CHECK_OK(plait_barrier(self->comm, NULL));
  for (int32_t i = 0; self->rank == 1 && i < messages; i++) {
    CHECK_OK(plait_recv(self->comm, VECTOR(values, INT32, length), 0, 0, NULL));
    CHECK_EQUAL(values[length - 1], i);
  }
  CHECK_OK(plait_barrier(self->comm, NULL));
}

static void send_within_the_credits(test_rank *self) {
  for (int round = 0; round < 2; round++) {
    send_before_a_barrier(self, 1000, 2);
    send_before_a_barrier(self, 40, 1024);
    send_before_a_barrier(self, 2, 16384);
  }
}

Test(interactions, eager_sends_end_while_the_receiver_is_in_a_collective) {
  run_on_each_transport((test_job){.size = 2, .timeout = 20}, send_within_the_credits);
}

static void send_zero_copy_to_a_rank_without_descriptors(test_rank *self) {
  enum { COUNT = 1 << 18 };
  void *memory = NULL;
  CHECK_OK(plait_alloc(self->comm, COUNT * sizeof(int32_t), &memory));
  if (self->rank == 0) test_sleep(0.05);
  CHECK_OK(plait_barrier(self->comm, NULL));
  struct rlimit before, none;
  CHECK(getrlimit(RLIMIT_NOFILE, &before) == 0);
  none = (struct rlimit){3, before.rlim_max};
  if (self->rank == 1) CHECK(setrlimit(RLIMIT_NOFILE, &none) == 0);
  ranks_meet(2);
  plait_status status =
      plait_allreduce(self->comm, VECTOR(memory, INT32, COUNT), VECTOR(memory, INT32, COUNT),
                      plait_reduction_find("sum"), NULL);
  CHECK(setrlimit(RLIMIT_NOFILE, &before) == 0);
  CHECK_FAILS(status, PLAIT_ERR_SYSTEM, "rank 1 (", "ulimit -n");
  CHECK_EQUAL(failed_ranks(self->comm), 0);
  plait_free(memory);
}

Test(interactions, a_rank_that_cannot_map_a_remote_buffer_reports_its_own_error) {
  run_communicator((test_job){.size = 2}, send_zero_copy_to_a_rank_without_descriptors);
}

/* The other rank has a longer block, so only this one could send its own in one message. */
static void exchange_blocks_near_a_message_in_length(test_rank *self) {
  const DLDataType six_bits = {kDLUInt, 6, 1};
  static uint8_t from[1 << 20], to[1 << 20];
  for (int64_t count = 174750; count < 174770; count++) {
    int64_t counts[2] = {self->rank ? count : 0, self->rank ? 400000 : count};
    memset(from, 0xff, sizeof from);
    memset(to, 0, sizeof to);
    int64_t total = counts[0] + counts[1];
    CHECK_OK(plait_alltoallv(self->comm, VECTOR(from, six_bits, total), counts,
                             VECTOR(to, six_bits, total), counts, NULL));
    CHECK(memcmp(to, from, total * 6 / 8) == 0);
  }
}

Test(interactions, sender_and_receiver_chunk_uneven_blocks_of_odd_bits_alike) {
  run_communicator((test_job){.size = 2}, exchange_blocks_near_a_message_in_length);
}
