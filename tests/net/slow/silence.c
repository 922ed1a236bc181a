/* A vanished host breaks its connections, and a peer that merely doesn't read breaks none. These
 * wait out the kernel's real timers, so tests/suites/network.sh runs them, and ctest does not. */
#include <poll.h>
#include <string.h>

#include "net/fixture.h"
#include "support/communicator.h"
#include "support/namespaces.h"

#define LIMIT_SECONDS plait_time_to_seconds(PLAIT_DEFAULT_KEEPALIVE)

/* Rank 1 listens on host 1, and rank 0 dials from host 0. */
static void open_across_hosts(void) {
  network_create(2);
  fixture_set_up();
  network_enter(1);
  rank_listen(1, network_address(1));
  network_enter(0);
  rank_open(0);
  rank_open(1);
}

static plait_stream *stream_of(int rank, int index) {
  return &ranks[rank].connections[index].stream;
}

static ssize_t send_byte(plait_stream *stream) {
  return plait_stream_send(stream, &(struct iovec){"x", 1}, 1);
}

static void expect_break(plait_stream *stream, double deadline) {
  int milliseconds = (int)(PLAIT_MAX(deadline - test_seconds(), 0) * 1000);
  cr_assert_eq(poll(&(struct pollfd){stream->descriptor, POLLIN, 0}, 1, milliseconds), 1);
  cr_assert_eq(plait_stream_receive(stream, &(struct iovec){&(char){0}, 1}, 1), -1);
  cr_assert(errno == ETIMEDOUT || errno == EHOSTUNREACH, "%s", strerror(errno));
}

Test(silence, a_vanished_host_breaks_idle_connections_and_a_busy_control_one, .timeout = 120) {
  open_across_hosts();
  const uint32_t kinds[] = {0, 1, 0};
  for (int i = 0; i < 3; i++) expect_connection(kinds[i]);
  test_sleep(0.5);
  network_cut(1);
  double deadline = test_seconds() + 1.25 * LIMIT_SECONDS;
  for (int rank = 0; rank < 2; rank++) cr_assert_eq(send_byte(stream_of(rank, 2)), 1);
  for (int rank = 0; rank < 2; rank++)
    for (int i = 0; i < 3; i++) expect_break(stream_of(rank, i), deadline);
  fixture_tear_down();
}

/* A stalled call tells its neighbours, which stops the keep-alives. */
static void call_late_in_the_silence(test_rank *self) {
  CHECK_OK(plait_barrier(self->comm, NULL));
  test_sleep(0.5);
  ranks_meet(self->size);
  if (self->rank == 0) network_cut(1);
  ranks_meet(self->size);
  double cut = test_seconds();
  test_sleep(0.75 * LIMIT_SECONDS);
  CHECK_FAILS(plait_barrier(self->comm, NULL), PLAIT_ERR_PEER_LOST,
              self->rank ? "rank 0 (" : "rank 1 (");
  CHECK_THAT(test_seconds() - cut < 1.25 * LIMIT_SECONDS, "it took %g s", test_seconds() - cut);
}

Test(silence, a_message_to_a_vanished_host_does_not_prolong_the_wait, .timeout = 120) {
  network_create(2);
  run_communicator((test_job){.size = 2, .hosts = "ab", .prepare = network_place},
                   call_late_in_the_silence);
}

Test(silence, a_short_outage_breaks_nothing, .timeout = 120) {
  open_across_hosts();
  expect_connection(0);
  network_cut(1);
  cr_assert_eq(send_byte(stream_of(0, 0)), 1);
  test_sleep(LIMIT_SECONDS / 2);
  network_restore(1);
  cr_assert_eq(poll(&(struct pollfd){stream_of(1, 0)->descriptor, POLLIN, 0}, 1, 20000), 1);
  cr_assert_eq(plait_stream_receive(stream_of(1, 0), &(struct iovec){&(char){0}, 1}, 1), 1);
  expect_connected(1);
  fixture_tear_down();
}

Test(silence, a_peer_that_does_not_read_breaks_nothing, .timeout = 120) {
  open_across_hosts();
  expect_connection(1);
  expect_connection(0);
  static char block[1 << 16];
  struct iovec part = {block, sizeof block};
  for (int rank = 0; rank < 2; rank++) {
    while (plait_stream_send(stream_of(rank, 0), &part, 1) > 0) continue;
    cr_assert_eq(send_byte(stream_of(rank, 1)), 1);
  }
  test_sleep(2.25 * LIMIT_SECONDS);
  for (int rank = 0; rank < 2; rank++)
    for (int i = 0; i < 2; i++)
      cr_assert_eq(poll(&(struct pollfd){stream_of(rank, i)->descriptor, POLLRDHUP, 0}, 1, 0), 0);
  fixture_tear_down();
}

Test(silence, a_dial_to_a_vanished_host_ends, .timeout = 120) {
  open_across_hosts();
  expect_connection(1);
  network_cut(1);
  rank_dial(0, 1, 1);
  expect_failure(PLAIT_ERR_PEER_LOST, network_address(1), 1.25 * LIMIT_SECONDS);
  fixture_tear_down();
}
