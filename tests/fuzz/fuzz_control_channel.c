/* Frames on a control connection. The first byte sets the size of the pieces that follow. */
#include <sys/socket.h>
#include <unistd.h>

#include "control/message.h"
#include "fuzz/fuzz.h"
#include "net/control_channel.h"

enum { RANKS = 2, PEER = 1 };

static bool on_message(void *user, int32_t peer, uint64_t comm, const void *message, size_t size) {
  (void)user;
  REQUIRE(peer == PEER && size <= PLAIT_CONTROL_MESSAGE_MAX);
  touch(message, size);
  return comm % 2 == 0;
}

static void on_unknown_comm(void *user, int32_t peer, uint64_t comm) {
  (void)user, (void)comm;
  REQUIRE(peer == PEER);
}

static void on_ended(void *endings, int32_t peer, plait_channel_state state, const char *reason) {
  (void)reason;
  REQUIRE(peer == PEER && state != PLAIT_CHANNEL_ALIVE);
  ++*(int *)endings;
}

static void on_failed(void *user, int32_t peer, plait_status status, const char *message) {
  (void)user, (void)peer, (void)status;
  REQUIRE(!message);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  fuzz_input input = {bytes, size};
  size_t piece = 1 + 37 * (size_t)take_byte(&input);
  uv_loop_t loop;
  int pair[2], endings = 0;
  plait_control_channel *channel;
  plait_control_channel_callbacks callbacks = {&endings, on_message, on_unknown_comm, on_ended,
                                               on_failed};
  REQUIRE(uv_loop_init(&loop) == 0 && socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
  REQUIRE(plait_control_channel_open(&loop, NULL, RANKS, PLAIT_DEFAULT_KEEPALIVE, callbacks,
                                     &channel) == PLAIT_OK);
  plait_control_channel_connected(channel,
                                  &(plait_connection){.peer = PEER, .stream.descriptor = pair[0]});
  for (size_t at = 0; at < input.size && !endings; at += piece) {
    (void)send(pair[1], input.bytes + at, PLAIT_MIN(piece, input.size - at),
               MSG_DONTWAIT | MSG_NOSIGNAL);
    uv_run(&loop, UV_RUN_NOWAIT);
  }
  close(pair[1]);
  uv_run(&loop, UV_RUN_NOWAIT);
  REQUIRE(endings == 1);
  plait_control_channel_stop(channel);
  uv_run(&loop, UV_RUN_DEFAULT);
  plait_control_channel_close(channel);
  REQUIRE(uv_loop_close(&loop) == 0);
  return 0;
}
