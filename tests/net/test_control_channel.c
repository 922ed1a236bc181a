/* The control connections, over a pair of sockets. */
#include <criterion/criterion.h>
#include <sys/socket.h>

#include "net/control_channel.h"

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
