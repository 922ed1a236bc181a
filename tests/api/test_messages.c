/* Send and receive: matching, order, and unexpected messages. */
#include <criterion/criterion.h>

#include "base/common.h"
#include "support/calls.h"
#include "support/resources.h"

static void pass_on_every_length(test_rank *self) {
  for (int64_t power = 1; power <= 1 << 21; power *= 2)
    for (int64_t count = power - 1; count <= power + 1; count++)
      check_call(self->comm,
                 (test_call){.kind = (count + self->rank) % 2 ? RING_SEND_RECV : RING_SENDRECV,
                             .dtype = UINT8,
                             .count = count,
                             .seed = count});
}

/* With two ranks, each sends to the other. With one, it sends to itself. */
Test(messages, of_any_length_go_round_a_ring) {
  run_communicator((test_job){.size = 1}, pass_on_every_length);
  for (int size = 2; size <= 3; size++)
    run_on_each_transport((test_job){.size = size}, pass_on_every_length);
}

static guarded_tensor *message(int64_t count, uint64_t seed, bool sent) {
  guarded_tensor *tensor = tensor_create(INT32, count, 0, 0, NULL);
  test_pattern pattern = pattern_of_rank(INT32, NULL, seed, 0);
  (sent ? tensor_fill : tensor_expect)(tensor, 0, count, pattern, 0);
  free(pattern.bytes);
  return tensor;
}

static void receive(const test_rank *self, int from, int32_t tag, int64_t count, uint64_t seed) {
  rank_case("message %d from %d with tag %d", (int)seed, from, tag);
  guarded_tensor *tensor = message(count, seed, false);
  CHECK_OK(plait_recv(self->comm, &tensor->descriptor, from, tag, NULL));
  tensor_check(tensor, "the message");
  tensor_destroy(tensor);
}

/* More is sent than the credits cover, and the receiver starts with the last tag. */
static void receive_tags_backwards(test_rank *self) {
  enum { TAGS = 5, MESSAGES = 60 * TAGS };
  const int32_t tags[TAGS] = {0, -1, INT32_MAX, INT32_MIN, 7};
  const int64_t counts[] = {1, 256, 0, 70000, 3, 250, 2000};
  guarded_tensor *sent[MESSAGES];
  plait_request *sends[MESSAGES];
  int other = self->size - 1 - self->rank;
  for (int i = 0; i < MESSAGES; i++) {
    sent[i] = message(counts[i % PLAIT_LENGTH(counts)], i, true);
    CHECK_OK(plait_send(self->comm, &sent[i]->descriptor, other, tags[i % TAGS], &sends[i]));
  }
  check_every_kind(self->comm, 0);
  for (int tag = TAGS - 1; tag >= 0; tag--)
    for (int i = tag; i < MESSAGES; i += TAGS)
      receive(self, other, tags[tag], counts[i % PLAIT_LENGTH(counts)], i);
  for (int i = 0; i < MESSAGES; i++) {
    CHECK_OK(plait_wait(sends[i]));
    tensor_destroy(sent[i]);
  }
}

Test(messages, keep_their_order_and_block_no_other_tag_or_collective) {
  run_on_each_transport((test_job){.size = 3}, receive_tags_backwards);
}

static void send_within_the_credits(test_rank *self) {
  enum { MESSAGES = 32, COUNT = 256 };
  for (int round = 0; round < 3; round++) {
    for (int i = 0; i < MESSAGES; i++) {
      guarded_tensor *tensor = message(COUNT, i, true);
      CHECK_OK(plait_send(self->comm, &tensor->descriptor, self->size - 1 - self->rank, 0, NULL));
      tensor_destroy(tensor);
    }
    ranks_meet(self->size);
    for (int i = 0; i < MESSAGES; i++) receive(self, self->size - 1 - self->rank, 0, COUNT, i);
    ranks_meet(self->size);
  }
}

Test(messages, small_ones_do_not_wait_for_their_receive) {
  run_on_each_transport((test_job){.size = 3, .timeout = 10}, send_within_the_credits);
}

static void leave_a_large_message_waiting(test_rank *self) {
  enum { COUNT = 8 << 20 };
  guarded_tensor *tensor = message(COUNT, 1, self->rank == 0);
  CHECK_OK(plait_barrier(self->comm, NULL));
  size_t before = resident_bytes();
  plait_request *request = NULL;
  if (self->rank == 0) {
    CHECK_OK(plait_send(self->comm, &tensor->descriptor, 1, 0, &request));
    CHECK(!plait_wait_for(request, 0.1));
  }
  CHECK_OK(plait_barrier(self->comm, NULL));
  CHECK(resident_bytes() < before + tensor->bytes / 2);
  CHECK_OK(request ? plait_wait(request) : plait_recv(self->comm, &tensor->descriptor, 0, 0, NULL));
  tensor_check(tensor, "the message");
  tensor_destroy(tensor);
}

Test(messages, a_large_one_waits_at_its_sender) {
  run_communicator((test_job){.size = 2}, leave_a_large_message_waiting);
  run_communicator((test_job){.size = 2, .transport = "tcp"}, leave_a_large_message_waiting);
}

static void collect_from_anybody(test_rank *self) {
  enum { ROUNDS = 10, LONGEST = 100000 };
  static int32_t own[ROUNDS][LONGEST], got[LONGEST];
  for (int64_t count = 1; count <= LONGEST; count *= LONGEST) {
    plait_request *sends[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
      own[round][count - 1] = 100 * self->rank + round;
      CHECK_OK(
          plait_send(self->comm, VECTOR(own[round], INT32, count), 2, (int)count, &sends[round]));
    }
    int rounds[TEST_MOST_RANKS] = {0};
    for (int i = 0; self->rank == 2 && i < ROUNDS * self->size; i++) {
      int32_t from = -1;
      plait_request *request = NULL;
      CHECK_OK(plait_recv_any(self->comm, VECTOR(got, INT32, count), &from, (int)count,
                              i % 2 ? &request : NULL));
      if (request) CHECK_OK(plait_wait(request));
      CHECK(from >= 0 && from < self->size);
      CHECK_EQUAL(got[count - 1], 100 * from + rounds[from]++);
    }
    for (int round = 0; round < ROUNDS; round++) CHECK_OK(plait_wait(sends[round]));
  }
}

Test(messages, a_receive_from_any_rank_says_who_sent) {
  run_on_each_transport((test_job){.size = 5}, collect_from_anybody);
}

static void post_receives_first(test_rank *self) {
  enum { MESSAGES = 6 };
  int32_t values[MESSAGES] = {0};
  plait_request *receives[MESSAGES];
  int other = 1 - self->rank;
  for (int i = 0; i < MESSAGES; i++) {
    const DLTensor *out = VECTOR(&values[i], INT32, 1);
    CHECK_OK(i % 2 ? plait_recv(self->comm, out, other, 4, &receives[i])
                   : plait_recv_any(self->comm, out, NULL, 4, &receives[i]));
  }
  ranks_meet(self->size);
  for (int32_t i = 0; i < MESSAGES; i++)
    CHECK_OK(plait_send(self->comm, VECTOR(&i, INT32, 1), other, 4, NULL));
  for (int i = MESSAGES - 1; i >= 0; i--) {
    CHECK_OK(plait_wait(receives[i]));
    CHECK_EQUAL(values[i], i);
  }
}

Test(messages, receives_are_served_in_the_order_posted) {
  run_on_each_transport((test_job){.size = 2}, post_receives_first);
}

static void send_and_leave(test_rank *self) {
  enum { MESSAGES = 8, COUNT = 200 };
  if (self->rank == 0) {
    guarded_tensor *tensor = message(COUNT, 5, true);
    for (int i = 0; i < MESSAGES; i++)
      CHECK_OK(plait_send(self->comm, &tensor->descriptor, 1, i, NULL));
    tensor_destroy(tensor);
    replace_communicator(self, NULL);
    return;
  }
  test_sleep(0.1);
  for (int i = MESSAGES - 1; i >= 0; i--) receive(self, 0, i, COUNT, 5);
  CHECK_FAILS(plait_recv(self->comm, VECTOR(NULL, INT32, 0), 0, 0, NULL), PLAIT_ERR_PEER_LOST,
              "rank 0");
}

Test(messages, outlive_their_senders_communicator) {
  run_on_each_transport((test_job){.size = 2, .timeout = 10}, send_and_leave);
}

/* Rank 1 answers with plain calls, and holds back one half of rank 0's call or the other. */
static void hold_back_one_half(test_rank *self) {
  enum { LONG = 100000, SEND_TAG = 5, RECEIVE_TAG = 6 };
  uint8_t byte = (uint8_t)self->rank;
  for (int send_is_last = 0; send_is_last < 2; send_is_last++) {
    if (self->rank == 1) {
      for (int half = 0; half < 2; half++) {
        if (half == send_is_last)
          receive(self, 0, SEND_TAG, LONG, 1);
        else
          CHECK_OK(plait_send(self->comm, VECTOR(&byte, UINT8, 1), 0, RECEIVE_TAG, NULL));
        ranks_meet(2);
        ranks_meet(2);
      }
      continue;
    }
    guarded_tensor *sent = message(LONG, 1, true);
    int32_t sender = byte = 0;
    plait_request *request;
    CHECK_OK(plait_sendrecv(self->comm, &sent->descriptor, 1, SEND_TAG, VECTOR(&byte, UINT8, 1),
                            PLAIT_ANY_SOURCE, RECEIVE_TAG, &sender, &request));
    ranks_meet(2);
    CHECK(!plait_wait_for(request, 0.02));
    ranks_meet(2);
    CHECK_OK(plait_wait(request));
    CHECK(sender == 1 && byte == 1);
    tensor_destroy(sent);
    ranks_meet(2);
    ranks_meet(2);
  }
}

Test(messages, a_combined_send_and_receive_ends_with_the_later_of_the_two) {
  run_on_each_transport((test_job){.size = 2}, hold_back_one_half);
}
