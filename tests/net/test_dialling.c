/* Reaching a rank, and saying why when it cannot be reached. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/descriptor.h"
#include "net/fixture.h"

/* The kernel ignores whoever comes to a listener whose backlog is full. */
static plait_address black_hole(void) {
  plait_address address = address_of("127.0.0.1", 0);
  listen_at(&address, 0);
  connect_foreign(address);
  return address;
}

static plait_address closed_port(void) {
  plait_address address = address_of("127.0.0.1", 0);
  listen_at(&address, -1);
  return address;
}

FixtureTest(dialling, both_ends_learn_the_peer_and_the_connection_id) {
  open_pair(false);
  plait_connection_id id = {UINT64_MAX - 1, 0x80000001, {1, 2, 3}};
  cr_assert_eq(plait_connection_manager_dial(ranks[0].manager, 1, id, -1), PLAIT_OK);
  expect_connected(1);
  for (int rank = 0; rank < 2; rank++) {
    const plait_connection *connection = &ranks[rank].connections[0];
    cr_assert_eq(connection->peer, 1 - rank);
    cr_assert_eq(connection->dialled, rank == 0);
    cr_assert(connection->id.comm == id.comm && connection->id.kind == id.kind);
    cr_assert_eq(connection->passed_descriptor, -1);
  }
}

FixtureTest(dialling, a_local_peer_gets_the_passed_descriptor) {
  open_pair(true);
  cr_assert(plait_connection_manager_is_local(ranks[0].manager, 1));
  cr_assert_not(plait_connection_manager_is_local(ranks[0].manager, 2));
  int passed_descriptor = memfd_create("passed", MFD_CLOEXEC);
  cr_assert_eq(plait_connection_manager_dial(ranks[0].manager, 1, (plait_connection_id){0},
                                             passed_descriptor),
               0);
  expect_connected(1);
  struct stat sent, received;
  cr_assert_eq(ranks[0].connections[0].passed_descriptor, passed_descriptor);
  cr_assert(fstat(passed_descriptor, &sent) == 0 &&
            fstat(ranks[1].connections[0].passed_descriptor, &received) == 0);
  cr_assert_eq(sent.st_ino, received.st_ino);
}

FixtureTest(dialling, forcing_tcp_bypasses_the_unix_socket) {
  ranks[0].settings.transport = PLAIT_TRANSPORT_TCP;
  open_pair(true);
  rank_dial(0, 1, 1);
  expect_failure(PLAIT_ERR_PEER_LOST, "no TCP address", 5);
}

FixtureTest(dialling, ipv6_works) {
  if (access("/proc/net/if_inet6", R_OK) != 0) cr_skip_test("this kernel has no IPv6");
  rank_listen(1, "::1");
  rank_open(0);
  rank_open(1);
  expect_connection(1);
}

FixtureTest(dialling, a_black_hole_is_passed_by_and_not_tried_again) {
  rank_add_address(1, black_hole());
  open_pair(false);
  expect_connection(1);

  entries[1].addresses[0] = address_of("127.0.0.1", 0);
  int first = listen_at(&entries[1].addresses[0], 8);
  expect_connection(2);
  cr_assert_eq(plait_accept(first), -1);
}

FixtureTest(dialling, routes_that_all_work_give_one_connection) {
  for (int i = 0; i < 3; i++) rank_listen(1, "127.0.0.1");
  rank_open(0);
  rank_dial(0, 1, 1);
  run_for(0.4);
  rank_open(1);
  expect_connected(1);
  run_for(0.1);
  cr_assert_eq(ranks[1].connected, 1);
  cr_assert_eq(acceptor_of(1)->pending_count, 0);
}

FixtureTest(dialling, whoever_else_answers_at_an_address_is_passed_by) {
  plait_address silent = address_of("127.0.0.1", 0);
  listen_at(&silent, 8);
  rank_add_address(1, closed_port());
  rank_add_address(1, rank_listen(2, "127.0.0.1"));
  rank_add_address(1, silent);
  rank_open(2);
  open_pair(false);
  expect_connection(1);
  cr_assert_eq(ranks[2].connected, 0);
}

FixtureTest(dialling, the_message_lists_each_address_with_its_error) {
  ranks[0].settings.timeout = PLAIT_SECOND;
  rank_add_address(1, black_hole());
  rank_add_address(1, closed_port());
  rank_add_address(1, rank_listen(2, "127.0.0.1"));
  rank_open(0);
  rank_open(2);
  rank_dial(0, 1, 1);
  char expected[256];
  const plait_address *tried = entries[1].addresses;
  (void)snprintf(expected, sizeof expected,
                 "cannot reach rank 1 (node-1, pid 101): tried 127.0.0.1:%d (Connection timed "
                 "out), 127.0.0.1:%d (Connection refused), 127.0.0.1:%d (it is not the expected "
                 "rank)",
                 tried[0].port, tried[1].port, tried[2].port);
  expect_failure(PLAIT_ERR_PEER_LOST, expected, 15);
}

FixtureTest(dialling, a_refusal_at_the_proven_address_does_not_wait_for_the_others) {
  rank_add_address(1, black_hole());
  open_pair(false);
  expect_connection(1);
  rank_close(1);
  rank_dial(0, 1, 2);
  expect_failure(PLAIT_ERR_PEER_LOST, "Connection refused", 15);
  cr_assert_null(strstr(ranks[0].message, "timed out"));
}

FixtureTest(dialling, a_local_peer_that_dies_with_the_dial_in_its_backlog_is_reported) {
  entries[1].host = entries[0].host;
  rank_open(0);
  rank_dial(0, 1, 1);
  run_for(0.05);
  rank_close(1);
  expect_failure(PLAIT_ERR_PEER_LOST, "its Unix socket (Connection refused)", 5);
}

static void hang_up_on_all(uv_poll_t *poll, int status, int events) {
  (void)status, (void)events;
  plait_close(plait_accept(*(int *)poll->data));
}

FixtureTest(dialling, a_server_that_always_hangs_up_is_given_up_on) {
  plait_address address = address_of("127.0.0.1", 0);
  int listener = listen_at(&address, 8);
  static uv_poll_t server;
  uv_poll_init(&fixture_loop, &server, listener);
  server.data = &listener;
  uv_poll_start(&server, UV_READABLE, hang_up_on_all);
  rank_add_address(1, address);
  rank_open(0);
  rank_dial(0, 1, 1);
  expect_failure(PLAIT_ERR_PEER_LOST, "it closed the connection", 15);
  uv_close((uv_handle_t *)&server, NULL);
}

FixtureTest(dialling, a_full_unix_backlog_is_retried) {
  entries[1].host = entries[0].host;
  cr_assert_eq(listen(ranks[1].peers.local_listener, 1), 0);
  rank_open(0);
  for (uint32_t kind = 0; kind < 8; kind++) rank_dial(0, 1, kind);
  run_for(0.2);
  rank_open(1);
  run_until(&ranks[0].connected, 8, 15);
  cr_assert_eq(ranks[1].connected, 8);
}

FixtureTest(dialling, a_peer_that_is_slow_to_answer_is_waited_for_in_silence) {
  ranks[0].settings.timeout = PLAIT_SECOND;
  rank_listen(1, "127.0.0.1");
  rank_open(0);
  rank_dial(0, 1, 1);
  cr_assert_lt(run_for(4), 8);
  rank_open(1);
  expect_connected(1);
}

FixtureTest(dialling, many_dials_at_once_each_connect_once) {
  open_pair(false);
  enum { DIALS = 4 * PLAIT_MAX_PENDING_CONNECTIONS };
  for (uint32_t kind = 0; kind < DIALS; kind++) rank_dial(0, 1, kind);
  run_until(&ranks[0].connected, DIALS, 30);
  cr_assert_eq(ranks[1].connected, DIALS);
  bool seen[DIALS] = {0};
  for (int i = 0; i < DIALS; i++) seen[ranks[1].connections[i].id.kind] = true;
  cr_assert_null(memchr(seen, false, sizeof seen));
}

FixtureTest(dialling, cancelling_drops_only_that_communicator) {
  open_pair(true);
  int passed_descriptor = memfd_create("passed", MFD_CLOEXEC);
  cr_assert_eq(
      plait_connection_manager_dial(ranks[0].manager, 1,
                                    (plait_connection_id){.comm = 8, .kind = 1}, passed_descriptor),
      0);
  rank_dial(0, 1, 1);
  uv_run(&fixture_loop, UV_RUN_NOWAIT);
  plait_connection_manager_cancel(ranks[0].manager, 8);
  expect_connected(1);
  run_for(0.05);
  cr_assert(ranks[0].connected == 1 && ranks[1].connected == 1 && ranks[0].failed == 0);
  cr_assert_eq(ranks[1].connections[0].id.comm, 7);
}

static void close_on_first_connection(int rank) {
  open_pair(false);
  ranks[rank].close_when_connected = true;
  for (uint32_t kind = 0; kind < 8; kind++) rank_dial(0, 1, kind);
  run_until(&ranks[rank].connected, 1, 15);
  run_for(0.05);
  cr_assert_eq(ranks[rank].connected, 1);
}

FixtureTest(dialling, no_callback_follows_a_close_from_the_diallers_callback) {
  close_on_first_connection(0);
}

FixtureTest(dialling, no_callback_follows_a_close_from_the_listeners_callback) {
  close_on_first_connection(1);
}

FixtureTest(dialling, the_loop_sleeps_once_connections_are_made) {
  open_pair(false);
  expect_connection(1);
  uv_run(&fixture_loop, UV_RUN_NOWAIT);
  uv_run(&fixture_loop, UV_RUN_NOWAIT);
  cr_assert_eq(uv_backend_timeout(&fixture_loop), -1);
}
