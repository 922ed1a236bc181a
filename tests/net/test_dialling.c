/* Reaching a rank, and saying why when it cannot be reached. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/descriptor.h"
#include "net/office.h"

/* The kernel ignores whoever comes to a listener whose backlog is full. */
static plait_address black_hole(void) {
  plait_address address = address_of("127.0.0.1", 0);
  listen_at(&address, 0);
  stranger(address);
  return address;
}

static plait_address closed_port(void) {
  plait_address address = address_of("127.0.0.1", 0);
  listen_at(&address, -1);
  return address;
}

OfficeTest(dialling, both_ends_learn_the_peer_and_the_purpose) {
  open_pair(false);
  plait_connection_id id = {UINT64_MAX - 1, 0x80000001};
  cr_assert_eq(plait_connection_manager_dial(desks[0].manager, 1, id, -1), PLAIT_OK);
  expect_connected(1);
  for (int rank = 0; rank < 2; rank++) {
    const plait_connection *connection = &desks[rank].connections[0];
    cr_assert_eq(connection->peer, 1 - rank);
    cr_assert_eq(connection->dialled, rank == 0);
    cr_assert(connection->id.comm == id.comm && connection->id.kind == id.kind);
    cr_assert_eq(connection->passed_descriptor, -1);
  }
}

OfficeTest(dialling, a_local_peer_gets_the_parcel) {
  open_pair(true);
  cr_assert(plait_connection_manager_is_local(desks[0].manager, 1));
  cr_assert_not(plait_connection_manager_is_local(desks[0].manager, 2));
  int passed_descriptor = memfd_create("parcel", MFD_CLOEXEC);
  cr_assert_eq(plait_connection_manager_dial(desks[0].manager, 1, (plait_connection_id){0},
                                             passed_descriptor),
               0);
  expect_connected(1);
  struct stat sent, received;
  cr_assert_eq(desks[0].connections[0].passed_descriptor, passed_descriptor);
  cr_assert(fstat(passed_descriptor, &sent) == 0 &&
            fstat(desks[1].connections[0].passed_descriptor, &received) == 0);
  cr_assert_eq(sent.st_ino, received.st_ino);
}

OfficeTest(dialling, forcing_tcp_bypasses_the_unix_socket) {
  desks[0].settings.transport = PLAIT_TRANSPORT_TCP;
  open_pair(true);
  desk_dial(0, 1, 1);
  expect_failure(PLAIT_ERR_PEER_LOST, "no TCP address", 5);
}

OfficeTest(dialling, ipv6_works) {
  if (access("/proc/net/if_inet6", R_OK) != 0) cr_skip_test("this kernel has no IPv6");
  desk_listen(1, "::1");
  desk_open(0);
  desk_open(1);
  expect_connection(1);
}

OfficeTest(dialling, a_black_hole_is_passed_by_and_not_tried_again) {
  desk_claim(1, black_hole());
  open_pair(false);
  expect_connection(1);

  members[1].addresses[0] = address_of("127.0.0.1", 0);
  int first = listen_at(&members[1].addresses[0], 8);
  expect_connection(2);
  cr_assert_eq(plait_accept(first), -1);
}

OfficeTest(dialling, routes_that_all_work_give_one_connection) {
  for (int i = 0; i < 3; i++) desk_listen(1, "127.0.0.1");
  desk_open(0);
  desk_dial(0, 1, 1);
  run_for(0.4);
  desk_open(1);
  expect_connected(1);
  run_for(0.1);
  cr_assert_eq(desks[1].connected, 1);
  cr_assert_eq(desks[1].manager->arrival_count, 0);
}

OfficeTest(dialling, whoever_else_answers_at_an_address_is_passed_by) {
  plait_address mute = address_of("127.0.0.1", 0);
  listen_at(&mute, 8);
  desk_claim(1, closed_port());
  desk_claim(1, desk_listen(2, "127.0.0.1"));
  desk_claim(1, mute);
  desk_open(2);
  open_pair(false);
  expect_connection(1);
  cr_assert_eq(desks[2].connected, 0);
}

OfficeTest(dialling, the_message_lists_each_address_with_its_error) {
  desks[0].settings.timeout = PLAIT_SECOND;
  desk_claim(1, black_hole());
  desk_claim(1, closed_port());
  desk_claim(1, desk_listen(2, "127.0.0.1"));
  desk_open(0);
  desk_open(2);
  desk_dial(0, 1, 1);
  char expected[256];
  const plait_address *tried = members[1].addresses;
  (void)snprintf(expected, sizeof expected,
                 "cannot reach rank 1 (node-1, pid 101): tried 127.0.0.1:%d (Connection timed "
                 "out), 127.0.0.1:%d (Connection refused), 127.0.0.1:%d (it is not the expected "
                 "rank)",
                 tried[0].port, tried[1].port, tried[2].port);
  expect_failure(PLAIT_ERR_PEER_LOST, expected, 15);
}

OfficeTest(dialling, a_refusal_at_the_proven_address_does_not_wait_for_the_others) {
  desk_claim(1, black_hole());
  open_pair(false);
  expect_connection(1);
  desk_close(1);
  desk_dial(0, 1, 2);
  expect_failure(PLAIT_ERR_PEER_LOST, "Connection refused", 15);
  cr_assert_null(strstr(desks[0].message, "timed out"));
}

OfficeTest(dialling, a_local_peer_that_dies_with_the_dial_in_its_backlog_is_reported) {
  members[1].host = members[0].host;
  desk_open(0);
  desk_dial(0, 1, 1);
  run_for(0.05);
  desk_close(1);
  expect_failure(PLAIT_ERR_PEER_LOST, "its Unix socket (Connection refused)", 5);
}

static void hang_up_on_all(uv_poll_t *poll, int status, int events) {
  (void)status, (void)events;
  plait_close(plait_accept(*(int *)poll->data));
}

OfficeTest(dialling, a_server_that_always_hangs_up_is_given_up_on) {
  plait_address address = address_of("127.0.0.1", 0);
  int listener = listen_at(&address, 8);
  static uv_poll_t server;
  uv_poll_init(&office_loop, &server, listener);
  server.data = &listener;
  uv_poll_start(&server, UV_READABLE, hang_up_on_all);
  desk_claim(1, address);
  desk_open(0);
  desk_dial(0, 1, 1);
  expect_failure(PLAIT_ERR_PEER_LOST, "it closed the connection", 15);
  uv_close((uv_handle_t *)&server, NULL);
}

OfficeTest(dialling, a_full_unix_backlog_is_retried) {
  members[1].host = members[0].host;
  cr_assert_eq(listen(desks[1].peers.local_listener, 1), 0);
  desk_open(0);
  for (uint32_t kind = 0; kind < 8; kind++) desk_dial(0, 1, kind);
  run_for(0.2);
  desk_open(1);
  run_until(&desks[0].connected, 8, 15);
  cr_assert_eq(desks[1].connected, 8);
}

OfficeTest(dialling, a_peer_that_is_slow_to_answer_is_waited_for_in_silence) {
  desks[0].settings.timeout = PLAIT_SECOND;
  desk_listen(1, "127.0.0.1");
  desk_open(0);
  desk_dial(0, 1, 1);
  cr_assert_lt(run_for(4), 8);
  desk_open(1);
  expect_connected(1);
}

OfficeTest(dialling, a_crowd_of_members_all_get_in_once) {
  open_pair(false);
  enum { CROWD = 4 * PLAIT_MAX_ARRIVALS };
  for (uint32_t kind = 0; kind < CROWD; kind++) desk_dial(0, 1, kind);
  run_until(&desks[0].connected, CROWD, 30);
  cr_assert_eq(desks[1].connected, CROWD);
  bool seen[CROWD] = {0};
  for (int i = 0; i < CROWD; i++) seen[desks[1].connections[i].id.kind] = true;
  cr_assert_null(memchr(seen, false, sizeof seen));
}

OfficeTest(dialling, cancelling_drops_only_that_communicator) {
  open_pair(true);
  int passed_descriptor = memfd_create("parcel", MFD_CLOEXEC);
  cr_assert_eq(plait_connection_manager_dial(desks[0].manager, 1, (plait_connection_id){8, 1},
                                             passed_descriptor),
               0);
  desk_dial(0, 1, 1);
  uv_run(&office_loop, UV_RUN_NOWAIT);
  plait_connection_manager_cancel(desks[0].manager, 8);
  expect_connected(1);
  run_for(0.05);
  cr_assert(desks[0].connected == 1 && desks[1].connected == 1 && desks[0].failed == 0);
  cr_assert_eq(desks[1].connections[0].id.comm, 7);
}

static void keep_and_close(void *user, const plait_connection *connection) {
  desk *self = user;
  self->connections[self->connected++] = *connection;
  plait_connection_manager_close(self->manager);
  self->manager = NULL;
}

static void close_on_first_connection(int rank) {
  open_pair(false);
  desks[rank].manager->callbacks.connected = keep_and_close;
  for (uint32_t kind = 0; kind < 8; kind++) desk_dial(0, 1, kind);
  run_until(&desks[rank].connected, 1, 15);
  run_for(0.05);
  cr_assert_eq(desks[rank].connected, 1);
}

OfficeTest(dialling, no_callback_follows_a_close_from_the_diallers_callback) {
  close_on_first_connection(0);
}

OfficeTest(dialling, no_callback_follows_a_close_from_the_listeners_callback) {
  close_on_first_connection(1);
}

OfficeTest(dialling, the_loop_sleeps_once_connections_are_made) {
  open_pair(false);
  expect_connection(1);
  uv_run(&office_loop, UV_RUN_NOWAIT);
  uv_run(&office_loop, UV_RUN_NOWAIT);
  cr_assert_eq(uv_backend_timeout(&office_loop), -1);
}
