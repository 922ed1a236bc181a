/* A client is either read or written to: its next request waits until it has taken its output. */
#include "net/local_server.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/descriptor.h"
#include "net/listen.h"
#include "os/socket.h"

/* A connection that cannot be accepted keeps the listener readable, and the poller would spin. */
#define PAUSE (100 * PLAIT_MILLISECOND)
#define MOST_OUTPUT (64 * PLAIT_KIB * PLAIT_KIB)

static void close_socket(plait_watch *watch) {
  if (!watch) return;
  int descriptor = watch->descriptor;
  plait_watch_close(watch);
  plait_close(descriptor);
}

static void drop(plait_local_client *client) {
  close_socket(client->socket);
  free(client->output);
  *client = (plait_local_client){0};
}

/* ---- Clients ---- */

static bool make_room(plait_local_client *client, size_t length) {
  if (length <= client->capacity) return true;
  char *larger = length <= MOST_OUTPUT ? realloc(client->output, 2 * length) : NULL;
  if (!larger) return false;
  client->output = larger;
  client->capacity = 2 * length;
  return true;
}

void plait_local_server_write(plait_local_client *client, const void *bytes, size_t size) {
  if (!client->socket) return;
  if (!make_room(client, client->length + size)) {
    drop(client);
    return;
  }
  memcpy(client->output + client->length, bytes, size);
  client->length += size;
  plait_watch_set_events(client->socket, POLLOUT);
}

void plait_local_server_write_to_all(plait_local_server *server, const void *bytes, size_t size) {
  for (int i = 0; i < PLAIT_MOST_LOCAL_CLIENTS; i++)
    if (server->clients[i].has_asked) plait_local_server_write(&server->clients[i], bytes, size);
}

/* These two give the result of their system call. */
static ssize_t send_output(plait_local_client *client) {
  struct iovec rest = {client->output + client->sent, client->length - client->sent};
  ssize_t sent = sendmsg(client->socket->descriptor,
                         &(struct msghdr){.msg_iov = &rest, .msg_iovlen = 1}, MSG_NOSIGNAL);
  if (sent > 0 && (client->sent += (size_t)sent) == client->length) {
    client->sent = client->length = 0;
    plait_watch_set_events(client->socket, POLLIN);
  }
  return sent;
}

static ssize_t receive_request(plait_local_client *client) {
  ssize_t received = recv(client->socket->descriptor, client->request + client->received,
                          sizeof client->request - client->received, 0);
  if (received > 0 && (client->received += (size_t)received) == sizeof client->request) {
    client->received = 0;
    client->has_asked = true;
    client->server->serve(client->server, client, client->request);
  }
  return received;
}

static void on_client(void *user) {
  plait_local_client *client = user;
  ssize_t moved = client->length > 0 ? send_output(client) : receive_request(client);
  if (moved == 0 || (moved < 0 && errno != EAGAIN && errno != EINTR)) drop(client);
}

/* ---- Accepting ---- */

/* Drops the clients whose time is up, ends a pause, and sets the timer for the next client. */
static void on_timer(void *user) {
  plait_local_server *server = user;
  plait_time now = plait_now(), next = PLAIT_NEVER;
  for (int i = 0; i < PLAIT_MOST_LOCAL_CLIENTS; i++) {
    plait_local_client *client = &server->clients[i];
    if (client->socket && client->deadline <= now) drop(client);
    if (client->socket) next = PLAIT_MIN(next, client->deadline);
  }
  plait_watch_set_time(server->timer, next);
  plait_watch_set_events(server->listener, POLLIN);
}

/* A free place, whose deadline is 0, or else that of the oldest client. */
static plait_local_client *take_place(plait_local_server *server) {
  plait_local_client *place = server->clients;
  for (int i = 1; i < PLAIT_MOST_LOCAL_CLIENTS; i++)
    if (server->clients[i].deadline < place->deadline) place = &server->clients[i];
  drop(place);
  return place;
}

static bool is_of_this_user(int descriptor) {
  uid_t user;
  return plait_os_socket_peer_user(descriptor, &user) && user == geteuid();
}

static void on_listener(void *user) {
  plait_local_server *server = user;
  int descriptor = plait_accept(server->listener->descriptor);
  if (descriptor < 0) {
    plait_watch_set_events(server->listener, 0);
    plait_watch_set_time(server->timer, plait_now() + PAUSE);
    return;
  }
  plait_local_client *client = is_of_this_user(descriptor) ? take_place(server) : NULL;
  if (client) client->socket = plait_watch_socket(server->poller, descriptor, on_client, client);
  if (!client || !client->socket) {
    plait_close(descriptor);
    return;
  }
  client->server = server;
  client->deadline = plait_now() + server->longest_connection;
  plait_watch_set_events(client->socket, POLLIN);
  on_timer(server);
}

bool plait_local_server_open(plait_local_server *server, const char *name) {
  server->timer = plait_watch_timer(server->poller, on_timer, server);
  int descriptor = server->timer ? plait_listen_on_name(name) : -1;
  if (descriptor < 0) return false;
  server->listener = plait_watch_socket(server->poller, descriptor, on_listener, server);
  if (server->listener)
    plait_watch_set_events(server->listener, POLLIN);
  else
    plait_close(descriptor);
  return server->listener;
}

void plait_local_server_close(plait_local_server *server) {
  for (int i = 0; i < PLAIT_MOST_LOCAL_CLIENTS; i++) drop(&server->clients[i]);
  close_socket(server->listener);
  plait_watch_close(server->timer);
}
