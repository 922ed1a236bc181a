/* A send inside the documented allowance never depends on its receive, and one beyond it cannot
 * hang a job. */
#include <criterion/criterion.h>
#include <string.h>

#include "base/common.h"
#include "support/calls.h"

/* The figures of plait.h. */
enum { SHORT = 64 * 1024, ALLOWANCE = 256 * 1024, EXTRA = 128 };

static uint8_t buffer[SHORT];

static void send_bytes(const test_rank *self, int64_t bytes, int value) {
  memset(buffer, value, (size_t)bytes);
  CHECK_OK(plait_send(self->comm, VECTOR(buffer, UINT8, bytes), 1 - self->rank, 0, NULL));
}

static void receive_bytes(const test_rank *self, int64_t bytes, int value) {
  CHECK_OK(plait_recv(self->comm, VECTOR(buffer, UINT8, bytes), 1 - self->rank, 0, NULL));
  CHECK(bytes == 0 || (buffer[0] == (uint8_t)value && buffer[bytes - 1] == (uint8_t)value));
}

static void send_two_and_receive_two(test_rank *self) {
  for (int round = 0; round < 200; round++) {
    for (int i = 0; i < 2; i++) send_bytes(self, SHORT, 2 * round + i);
    for (int i = 0; i < 2; i++) receive_bytes(self, SHORT, 2 * round + i);
  }
}

Test(flow_control, two_ranks_that_both_send_first_go_on_for_ever) {
  run_on_each_transport((test_job){.size = 2, .timeout = 20}, send_two_and_receive_two);
}

/* Sends that use the allowance up exactly are followed by the longest short one. The receiver makes
 * no call until they have all returned. Each round begins with two messages that are received at
 * once, which vary the credits that the receiver has yet to return. */
static void use_the_whole_allowance(test_rank *self) {
  const int64_t lengths[] = {SHORT - EXTRA, 0, 4096 - EXTRA, 1024 - EXTRA};
  void (*transfer)(const test_rank *, int64_t, int) = self->rank ? receive_bytes : send_bytes;
  uint64_t state = 1;
  for (int round = 0; round < 16; round++) {
    int64_t length = lengths[round % PLAIT_LENGTH(lengths)];
    rank_case("round %d, with messages of %d bytes", round, (int)length);
    transfer(self, SHORT - EXTRA, round);
    transfer(self, round ? (int64_t)test_random_below(&state, SHORT) : SHORT - EXTRA - 1, round);
    ranks_meet(self->size);
    if (self->rank == 1) ranks_meet(self->size);
    for (int i = 0; i < ALLOWANCE / (length + EXTRA); i++) transfer(self, length, i);
    transfer(self, SHORT, round);
    if (self->rank == 0) ranks_meet(self->size);
    ranks_meet(self->size);
  }
}

Test(flow_control, the_whole_allowance_is_there_whatever_was_sent_before) {
  run_on_each_transport((test_job){.size = 2, .timeout = 20}, use_the_whole_allowance);
}

/* Each rank keeps asking the other to read its links, which must not pass for progress. */
static void send_without_ever_receiving(test_rank *self) {
  for (int i = 0; i < 4; i++) send_bytes(self, SHORT, i);
  ranks_meet(self->size);
  CHECK_OK(plait_comm_set_timeout(self->comm, 0.3));
  plait_status status = PLAIT_OK;
  for (int i = 0; i < 16 && status == PLAIT_OK; i++)
    status = plait_send(self->comm, VECTOR(buffer, UINT8, SHORT), 1 - self->rank, 0, NULL);
  CHECK_FAILS(status, PLAIT_ERR_TIMEOUT, "send of 65536 x uint8");
  ranks_meet(self->size);
}

Test(flow_control, two_ranks_that_only_send_time_out) {
  run_communicator((test_job){.size = 2, .deadline = 20}, send_without_ever_receiving);
}
