/* The ranks, sockets and loop that the connection manager's tests share. */
#include "net/fixture.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/descriptor.h"
#include "os/socket.h"
#include "support/resources.h"

uv_loop_t fixture_loop;
plait_peer_entry entries[FIXTURE_RANKS];
rank_state ranks[FIXTURE_RANKS];

static uv_timer_t limit_timer;
static int descriptors_before;
static int others[1024], other_count; /* sockets that belong to no rank */

static int keep(int descriptor) {
  cr_assert(descriptor >= 0 && other_count < (int)PLAIT_LENGTH(others), "%s", strerror(errno));
  return others[other_count++] = descriptor;
}

void fixture_set_up(void) {
  descriptors_before = held_resources().descriptors;
  cr_assert_eq(uv_loop_init(&fixture_loop), 0);
  uv_timer_init(&fixture_loop, &limit_timer);
  for (int rank = 0; rank < FIXTURE_RANKS; rank++) {
    plait_peer_entry *entry = &entries[rank];
    *entry = (plait_peer_entry){.host = (uint64_t)rank, .pid = 100 + rank};
    (void)snprintf(entry->hostname, sizeof entry->hostname, "node-%d", rank);
    (void)snprintf(entry->socket_name, sizeof entry->socket_name, "plait-test-%d-%d", getpid(),
                   rank);
    struct sockaddr_storage name;
    socklen_t size = plait_os_abstract_socket_address(entry->socket_name, &name);
    int listener = plait_socket(AF_UNIX);
    cr_assert(bind(listener, (struct sockaddr *)&name, size) == 0 && listen(listener, 1024) == 0);
    ranks[rank].settings =
        (plait_settings){.timeout = 600 * PLAIT_SECOND, .keepalive = PLAIT_DEFAULT_KEEPALIVE};
    ranks[rank].peers = (plait_peer_table){.rank = rank,
                                           .size = FIXTURE_RANKS,
                                           .job = "the test's job",
                                           .entries = entries,
                                           .local_listener = listener};
  }
}

void rank_close(int rank) {
  rank_state *self = &ranks[rank];
  plait_connection_manager_close(self->manager);
  self->manager = NULL;
  plait_close(self->peers.local_listener);
  self->peers.local_listener = -1;
  while (self->peers.listener_count)
    plait_close(self->peers.listeners[--self->peers.listener_count]);
}

void fixture_tear_down(void) {
  for (int rank = 0; rank < FIXTURE_RANKS; rank++) {
    rank_close(rank);
    for (int i = 0; i < ranks[rank].connected; i++) {
      plait_stream_close(&ranks[rank].connections[i].stream);
      plait_close(ranks[rank].connections[i].passed_descriptor);
    }
  }
  while (other_count) plait_close(others[--other_count]);
  uv_close((uv_handle_t *)&limit_timer, NULL);
  uv_run(&fixture_loop, UV_RUN_NOWAIT);
  cr_assert_eq(uv_loop_close(&fixture_loop), 0, "a handle is left");
  cr_assert_eq(held_resources().descriptors - descriptors_before, 0, "descriptors are left");
}

plait_address address_of(const char *ip, int port) {
  struct sockaddr_storage parsed;
  plait_address address;
  cr_assert(uv_ip4_addr(ip, port, (struct sockaddr_in *)&parsed) == 0 ||
            uv_ip6_addr(ip, port, (struct sockaddr_in6 *)&parsed) == 0);
  cr_assert(plait_address_from_socket((struct sockaddr *)&parsed, &address));
  return address;
}

static int make_listener(plait_address *address, int backlog) {
  struct sockaddr_storage name;
  socklen_t size = plait_address_to_socket(address, &name);
  int listener = plait_socket(name.ss_family);
  cr_assert(bind(listener, (struct sockaddr *)&name, size) == 0 &&
                (backlog < 0 || listen(listener, backlog) == 0) &&
                getsockname(listener, (struct sockaddr *)&name, &size) == 0,
            "%s", strerror(errno));
  plait_address_from_socket((struct sockaddr *)&name, address);
  return listener;
}

int listen_at(plait_address *address, int backlog) { return keep(make_listener(address, backlog)); }

void rank_add_address(int rank, plait_address address) {
  entries[rank].addresses[entries[rank].address_count++] = address;
}

plait_address rank_listen(int rank, const char *ip) {
  plait_address address = address_of(ip, 0);
  plait_peer_table *peers = &ranks[rank].peers;
  peers->listeners[peers->listener_count++] = make_listener(&address, 1024);
  rank_add_address(rank, address);
  return address;
}

static void on_connected(void *user, const plait_connection *connection) {
  rank_state *self = user;
  cr_assert_lt(self->connected, FIXTURE_CONNECTIONS);
  self->connections[self->connected++] = *connection;
  if (!self->close_when_connected) return;
  plait_connection_manager_close(self->manager);
  self->manager = NULL;
}

static void on_unreachable(void *user, int32_t peer, plait_connection_id id, plait_status status,
                           const char *message) {
  (void)peer, (void)id;
  rank_state *self = user;
  self->failed++;
  self->status = status;
  (void)snprintf(self->message, sizeof self->message, "%s", message);
}

static void on_cannot_accept(void *user, const char *message) {
  rank_state *self = user;
  self->is_short = 1;
  (void)snprintf(self->message, sizeof self->message, "%s", message);
}

void rank_open(int rank) {
  rank_state *self = &ranks[rank];
  plait_connection_manager_callbacks callbacks = {self, on_connected, on_unreachable,
                                                  on_cannot_accept};
  cr_assert_eq(plait_connection_manager_open(&fixture_loop, &self->peers, &self->settings,
                                             callbacks, &self->manager),
               PLAIT_OK, "%s", plait_last_error());
}

plait_acceptor *acceptor_of(int rank) {
  return plait_connection_manager_acceptor(ranks[rank].manager);
}

void open_pair(bool local) {
  if (local)
    entries[1].host = entries[0].host;
  else
    rank_listen(1, "127.0.0.1");
  rank_open(0);
  rank_open(1);
}

void rank_dial(int rank, int peer, uint32_t kind) {
  cr_assert_eq(plait_connection_manager_dial(ranks[rank].manager, peer,
                                             (plait_connection_id){.comm = 7, .kind = kind}, -1),
               PLAIT_OK);
}

static void on_limit(uv_timer_t *timer) { uv_stop(timer->loop); }

static int run(const int *counter, int value, double seconds) {
  int turns = 0;
  uv_update_time(&fixture_loop);
  uv_timer_start(&limit_timer, on_limit, (uint64_t)(seconds * 1000), 0);
  /* A callback from a timer may be followed by a sleep within the same turn. */
  for (; *counter < value && uv_is_active((uv_handle_t *)&limit_timer); turns++) {
    uv_run(&fixture_loop, UV_RUN_NOWAIT);
    struct pollfd loop = {uv_backend_fd(&fixture_loop), POLLIN, 0};
    if (*counter < value && uv_is_active((uv_handle_t *)&limit_timer))
      poll(&loop, 1, uv_backend_timeout(&fixture_loop));
  }
  uv_timer_stop(&limit_timer);
  return turns;
}

int run_for(double seconds) { return run(&(int){0}, 1, seconds); }

void run_until(const int *counter, int value, double seconds) {
  run(counter, value, seconds);
  cr_assert_eq(*counter, value, "%d of %d after %g s; rank 0 last heard: %s", *counter, value,
               seconds, ranks[0].message);
}

static void expect_bytes_cross(plait_stream *from, plait_stream *to) {
  char sent[] = "ping", received[2 * sizeof sent];
  cr_assert_eq(plait_stream_send(from, &(struct iovec){sent, sizeof sent}, 1), sizeof sent);
  cr_assert_eq(poll(&(struct pollfd){to->descriptor, POLLIN, 0}, 1, 10000), 1);
  cr_assert_eq(plait_stream_receive(to, &(struct iovec){received, sizeof received}, 1),
               sizeof sent);
  cr_assert_str_eq(received, sent);
}

void expect_connected(int count) {
  run_until(&ranks[0].connected, count, 15);
  cr_assert_eq(ranks[1].connected, count);
  cr_assert_eq(ranks[0].failed, 0);
  plait_stream *dialled = &ranks[0].connections[count - 1].stream,
               *accepted = &ranks[1].connections[count - 1].stream;
  expect_bytes_cross(dialled, accepted);
  expect_bytes_cross(accepted, dialled);
}

void expect_connection(uint32_t kind) {
  rank_dial(0, 1, kind);
  expect_connected(ranks[0].connected + 1);
}

void expect_failure(plait_status status, const char *words, double seconds) {
  run_until(&ranks[0].failed, ranks[0].failed + 1, seconds);
  cr_assert_eq(ranks[0].status, status, "%s", ranks[0].message);
  cr_assert(strstr(ranks[0].message, words), "\"%s\" lacks \"%s\"", ranks[0].message, words);
}

int connect_foreign(plait_address address) {
  struct sockaddr_storage name;
  socklen_t size = plait_address_to_socket(&address, &name);
  int descriptor = keep(socket(name.ss_family, SOCK_STREAM, 0));
  cr_assert_eq(connect(descriptor, (struct sockaddr *)&name, size), 0, "%s", strerror(errno));
  return descriptor;
}
