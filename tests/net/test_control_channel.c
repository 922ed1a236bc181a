/* The control connections, without the rest of the library. */
#include <criterion/criterion.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "control/message.h"
#include "net/control_channel.h"
#include "net/fixture.h"
#include "support/connections.h"
#include "support/resources.h"

/* As long as in this program's other suite: Criterion leaks if a shorter one starts meanwhile. */
TestSuite(control_channel, .timeout = 120);

static bool count_message(void *count, int32_t peer, uint64_t comm, const void *message,
                          size_t size) {
  (void)peer, (void)comm, (void)message, (void)size;
  ++*(int *)count;
  return true;
}

static void ignore_end(void *user, int32_t peer, plait_channel_state state, const char *reason) {
  (void)user, (void)peer, (void)state, (void)reason;
}

/* Both ranks dial. If one dial fails and the other gets through later, its rank would wait out the
 * timeout for a first message. */
Test(control_channel, a_peer_that_was_given_up_is_heard_but_not_kept_waiting) {
  uv_loop_t loop;
  int pair[2], messages = 0;
  plait_control_channel *ends[2];
  cr_assert(uv_loop_init(&loop) == 0 && socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
  plait_control_channel_callbacks callbacks = {
      .user = &messages, .message = count_message, .ended = ignore_end};
  for (int rank = 0; rank < 2; rank++)
    cr_assert_eq(
        plait_control_channel_open(&loop, NULL, 2, PLAIT_DEFAULT_KEEPALIVE, callbacks, &ends[rank]),
        PLAIT_OK);
  plait_control_channel_unreachable(ends[0], 1, PLAIT_ERR_PEER_LOST, "no route");
  for (int rank = 0; rank < 2; rank++)
    plait_control_channel_connected(
        ends[rank], &(plait_connection){.peer = 1 - rank, .stream.descriptor = pair[rank]});
  plait_control_channel_send(ends[1], 0, 1, "hello", 5);
  plait_control_channel_flush(ends[1]);
  uv_run(&loop, UV_RUN_NOWAIT);

  cr_expect_eq(messages, 1);
  cr_expect_eq(plait_control_channel_state(ends[1], 0), PLAIT_CHANNEL_LEFT);
  for (int rank = 0; rank < 2; rank++) plait_control_channel_stop(ends[rank]);
  uv_run(&loop, UV_RUN_DEFAULT);
  for (int rank = 0; rank < 2; rank++) plait_control_channel_close(ends[rank]);
  cr_expect_eq(uv_loop_close(&loop), 0);
}

/* ---- Resets ---- */

typedef struct {
  plait_control_channel *channel;
  int connections; /* those of the fixture's that the channel has been given */
  int sent, received;
} numbered_end;

static bool check_number(void *user, int32_t peer, uint64_t comm, const void *message,
                         size_t size) {
  (void)peer, (void)message, (void)size;
  numbered_end *end = user;
  CHECK_EQUAL(comm, end->received++);
  return true;
}

static void refuse_end(void *user, int32_t peer, plait_channel_state state, const char *reason) {
  (void)user, (void)reason;
  FAIL("rank %d was given up, with state %d", peer, state);
}

static void turn_loop(numbered_end ends[2]) {
  uv_run(&fixture_loop, UV_RUN_NOWAIT);
  for (int rank = 0; rank < 2; rank++) {
    while (ends[rank].connections < ranks[rank].connected) {
      plait_connection *connection = &ranks[rank].connections[ends[rank].connections++];
      plait_control_channel_connected(ends[rank].channel, connection);
      connection->stream = (plait_stream){.descriptor = -1};
    }
  }
}

static void exchange_between_resets(void) {
  enum { ROUNDS = 60, BURST = 100 };
  static const char text[PLAIT_CONTROL_MESSAGE_MAX];
  numbered_end ends[2] = {0};
  rank_listen(0, "127.0.0.1");
  open_pair(false);
  for (int rank = 0; rank < 2; rank++) {
    plait_control_channel_callbacks callbacks = {
        .user = &ends[rank], .message = check_number, .ended = refuse_end};
    CHECK_OK(plait_control_channel_open(&fixture_loop, ranks[rank].manager, 2,
                                        PLAIT_DEFAULT_KEEPALIVE, callbacks, &ends[rank].channel));
  }
  size_t memory = 0;
  int resets = 0;
  for (int round = 0; round < ROUNDS; round++) {
    for (int i = 0; i < 2 * BURST; i++) {
      numbered_end *end = &ends[i % 2];
      plait_control_channel_send(end->channel, 1 - i % 2, (uint64_t)end->sent++, text,
                                 (size_t)(37 * i) % sizeof text);
      if (i == 3 * round) plait_control_channel_flush(end->channel);
    }
    for (int i = 0; i < round % 3; i++) turn_loop(ends);
    resets += reset_connections(getpid(), CONTROL_CONNECTIONS);
    for (double limit = test_seconds() + 30;
         ends[0].received < ends[1].sent || ends[1].received < ends[0].sent; turn_loop(ends))
      CHECK(test_seconds() < limit);
    if (round == ROUNDS / 6) memory = allocated_bytes();
  }
  cr_expect_geq(resets, ROUNDS / 2);
  cr_expect_lt(allocated_bytes(), memory + (2 << 20), "acknowledged frames were kept");
  for (int rank = 0; rank < 2; rank++) plait_control_channel_stop(ends[rank].channel);
  uv_run(&fixture_loop, UV_RUN_NOWAIT);
  for (int rank = 0; rank < 2; rank++) plait_control_channel_close(ends[rank].channel);
}

FixtureTest(control_channel, messages_arrive_once_and_in_order_across_resets) {
  exchange_between_resets();
}

#ifdef PLAIT_HAVE_OPENSSL
FixtureTest(control_channel, encrypted_messages_arrive_once_and_in_order_across_resets) {
  for (int rank = 0; rank < 2; rank++) {
    ranks[rank].settings.secret = "sesame";
    ranks[rank].settings.tls = true;
  }
  exchange_between_resets();
}
#endif
