/* Receivers that do not know a message's length: plait_probe and plait_recv_up_to. */
#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/common.h"
#include "support/calls.h"

#define NEW_INFO ((plait_message_info){.struct_size = sizeof(plait_message_info), .count = -1})

typedef struct {
  DLDataType dtype;
  int64_t count;
  bool strided, any_source, posts_first;
  int from;
  int32_t tag;
} message_case;

static void check_info(const plait_message_info *info, const message_case *c) {
  CHECK_EQUAL(info->source, c->from);
  CHECK_EQUAL(info->count, c->count);
  CHECK(info->dtype.code == c->dtype.code && info->dtype.bits == c->dtype.bits &&
        info->dtype.lanes == c->dtype.lanes);
}

/* Every rank sends to the next. The receiver offers too little room, probes, and offers more than
 * enough. The three calls are either posted before the message is sent, or block after it was. */
static void pass_one_message(const test_rank *self, message_case c) {
  rank_case("%d elements of %d bits, tag %d", (int)c.count, c.dtype.bits, c.tag);
  test_pattern pattern = pattern_of_rank(c.dtype, NULL, (uint64_t)c.tag, 0);
  uint64_t layout = c.strided ? 1 + (uint64_t)c.tag : 0;
  guarded_tensor *in = tensor_create(c.dtype, c.count, 0, 0, NULL),
                 *small = tensor_create(c.dtype, PLAIT_MAX(c.count - 1, 0), layout, 0, NULL),
                 *large = tensor_create(c.dtype, c.count + 11, layout, 0, NULL);
  tensor_fill(in, 0, c.count, pattern, 0);
  tensor_expect(large, 0, c.count, pattern, 0);
  int32_t from = c.any_source ? PLAIT_ANY_SOURCE : c.from;
  plait_message_info refused = NEW_INFO, probed = NEW_INFO, received = NEW_INFO;
  plait_request *send, *refusal = NULL, *probe = NULL;
  if (c.posts_first) {
    if (c.count > 0)
      CHECK_OK(plait_recv_up_to(self->comm, &small->descriptor, from, c.tag, &refused, &refusal));
    CHECK_OK(plait_probe(self->comm, from, c.tag, &probed, &probe));
    CHECK(!plait_test(probe));
    CHECK_OK(plait_barrier(self->comm, NULL));
  }
  CHECK_OK(plait_send(self->comm, &in->descriptor, (self->rank + 1) % self->size, c.tag, &send));
  CHECK_OK(probe ? plait_wait(probe) : plait_probe(self->comm, from, c.tag, &probed, NULL));
  check_info(&probed, &c);
  if (c.count > 0) {
    char length[32];
    (void)snprintf(length, sizeof length, "has %d elements", (int)c.count);
    CHECK_FAILS(refusal
                    ? plait_wait(refusal)
                    : plait_recv_up_to(self->comm, &small->descriptor, from, c.tag, &refused, NULL),
                PLAIT_ERR_ARGUMENT, "too little room", length, "kept");
    check_info(&refused, &c);
  }
  CHECK(!plait_comm_error(self->comm));
  CHECK_OK(plait_recv_up_to(self->comm, &large->descriptor, from, c.tag, &received, NULL));
  check_info(&received, &c);
  CHECK_OK(plait_wait(send));
  guarded_tensor *tensors[] = {in, small, large};
  for (size_t i = 0; i < PLAIT_LENGTH(tensors); i++) {
    tensor_check(tensors[i], i == 2 ? "the output" : "a tensor that must not change");
    tensor_destroy(tensors[i]);
  }
  free(pattern.bytes);
}

static void pass_messages_of_unknown_length(test_rank *self) {
  const DLDataType dtypes[] = {INT32, DTYPE(kDLInt, 4), DTYPE(kDLUInt, 1)};
  const int64_t bytes[] = {0, 4, 1000, 70000};
  message_case c = {.from = (self->rank + self->size - 1) % self->size};
  for (size_t d = 0; d < PLAIT_LENGTH(dtypes); d++) {
    for (size_t b = 0; b < PLAIT_LENGTH(bytes); b++) {
      for (int way = 0; way < (dtypes[d].bits < 8 ? 2 : 4); way++, c.tag++) {
        c.dtype = dtypes[d];
        /* A count of sub-byte elements that is odd ends inside a byte. */
        c.count = bytes[b] ? bytes[b] * 8 / c.dtype.bits + 1 : 0;
        c.posts_first = way & 1;
        c.strided = way & 2;
        c.any_source = c.tag % 3 == 0;
        pass_one_message(self, c);
      }
    }
  }
}

Test(probe, tells_the_length_and_a_message_that_is_too_long_is_kept) {
  run_communicator((test_job){.size = 1}, pass_messages_of_unknown_length);
  run_communicator((test_job){.size = 3, .hosts = "aab"}, pass_messages_of_unknown_length);
}

static void probe_and_receive_from_everybody(test_rank *self) {
  enum { ROUNDS = 5 };
  int32_t values[TEST_MOST_RANKS + ROUNDS];
  for (int round = 0; round < ROUNDS; round++) {
    for (int i = 0; i < self->rank + round; i++) values[i] = self->rank;
    CHECK_OK(plait_send(self->comm, VECTOR(values, INT32, self->rank + round), 0, 3, NULL));
  }
  int rounds[TEST_MOST_RANKS] = {0};
  for (int i = 0; self->rank == 0 && i < ROUNDS * self->size; i++) {
    plait_message_info info = NEW_INFO, again = NEW_INFO;
    CHECK_OK(plait_probe(self->comm, PLAIT_ANY_SOURCE, 3, &info, NULL));
    CHECK_OK(plait_probe(self->comm, PLAIT_ANY_SOURCE, 3, &again, NULL));
    CHECK(again.source == info.source && again.count == info.count);
    CHECK_EQUAL(info.count, info.source + rounds[info.source]++);
    CHECK_OK(plait_recv(self->comm, VECTOR(values, info.dtype, info.count), info.source, 3, NULL));
    CHECK(info.count == 0 || values[info.count - 1] == info.source);
  }
}

Test(probe, describes_the_message_that_the_next_receive_gets) {
  run_on_each_transport((test_job){.size = 4}, probe_and_receive_from_everybody);
}

static void pass_bad_arguments(test_rank *self) {
  plait_comm *comm = self->comm;
  int32_t value = 7;
  const DLTensor *tensor = VECTOR(&value, INT32, 1);
  plait_message_info info = NEW_INFO, unsized = {0};
  CHECK_OK(plait_send(comm, tensor, 0, 0, NULL));
  value = 0;
  plait_request *request = (plait_request *)&value;
  CHECK_FAILS(plait_probe(comm, 1, 0, &info, &request), PLAIT_ERR_ARGUMENT, "plait_probe", "rank 1",
              "0 to 0");
  CHECK(!request);
  CHECK_FAILS(plait_probe(comm, -1, 0, &info, NULL), PLAIT_ERR_ARGUMENT, "rank -1");
  CHECK_FAILS(plait_probe(NULL, 0, 0, &info, NULL), PLAIT_ERR_ARGUMENT, "comm is NULL");
  CHECK_FAILS(plait_probe(comm, 0, 0, NULL, NULL), PLAIT_ERR_ARGUMENT, "info is NULL");
  CHECK_FAILS(plait_probe(comm, 0, 0, &unsized, NULL), PLAIT_ERR_ARGUMENT, "struct_size");
  CHECK_FAILS(plait_recv_up_to(comm, tensor, 1, 0, &info, NULL), PLAIT_ERR_ARGUMENT, "rank 1");
  CHECK_FAILS(plait_recv_up_to(comm, NULL, 0, 0, &info, NULL), PLAIT_ERR_ARGUMENT, "out", "NULL");
  CHECK_FAILS(plait_recv_up_to(comm, tensor, 0, 0, NULL, NULL), PLAIT_ERR_ARGUMENT, "info is NULL");
  CHECK_FAILS(plait_recv_up_to(comm, tensor, 0, 0, &unsized, NULL), PLAIT_ERR_ARGUMENT,
              "struct_size");
  CHECK(info.count == -1 && value == 0);
  CHECK_OK(plait_recv_up_to(comm, tensor, 0, 0, &info, NULL));
  CHECK(info.count == 1 && value == 7);
}

Test(probe, bad_arguments_are_refused_and_lose_no_message) {
  run_communicator((test_job){.size = 1}, pass_bad_arguments);
}

static void receive_what_was_not_sent(test_rank *self) {
  int32_t values[2] = {0};
  plait_message_info info = NEW_INFO;
  plait_comm *other;
  CHECK_OK(plait_comm_split(self->comm, 0, 0, &other));
  CHECK_OK(plait_send(self->comm, VECTOR(values, INT32, 1), 0, 0, NULL));
  CHECK_FAILS(plait_recv(self->comm, VECTOR(values, INT32, 2), 0, 0, NULL), PLAIT_ERR_MISMATCH,
              "1 x int32", "2 x int32");
  CHECK_OK(plait_send(other, VECTOR(values, INT32, 1), 0, 0, NULL));
  CHECK_FAILS(plait_recv_up_to(other, VECTOR(values, FLOAT32, 2), 0, 0, &info, NULL),
              PLAIT_ERR_MISMATCH, "1 x int32", "up to 2 x float32");
  CHECK_OK(plait_comm_destroy(other));
}

Test(probe, a_plain_receive_has_no_room_to_spare_and_no_receive_takes_another_dtype) {
  run_communicator((test_job){.size = 1}, receive_what_was_not_sent);
}
