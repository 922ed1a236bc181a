/* A relay judges nothing. The server checks what it passes up, and each client what it passes down.
 */
#include "bootstrap/tcp/relay.h"

#include <stdlib.h>
#include <string.h>

#include "base/descriptor.h"
#include "bootstrap/network.h"
#include "bootstrap/tcp/clients.h"
#include "net/acceptor.h"
#include "net/ip.h"

struct plait_tcp_relay {
  plait_tcp_clients clients;
  const plait_settings *settings;
  plait_credentials credentials;
  int listener; /* it and the acceptor are open until the first reply */
  plait_acceptor acceptor;
  int room, server;
  plait_watch *server_watch;
  plait_rank_info lost; /* its version is 0 while no client is */
  /* During plait_tcp_relay_await_server. */
  const plait_deadline *deadline;
  bool server_is_readable;
  plait_status status;
  plait_error_text cause;
};

static plait_tcp_relay *relay_of(const plait_tcp_client *client) {
  return PLAIT_CONTAINER(client->clients, plait_tcp_relay, clients);
}

static void note_status(plait_tcp_relay *self, plait_status status) {
  if (status == PLAIT_OK || self->status != PLAIT_OK) return;
  self->status = status;
  self->cause = plait_error_keep();
}

static void pass_on(plait_tcp_relay *self, plait_tcp_request_kind kind,
                    const plait_rank_info *info) {
  plait_tcp_request request = {.kind = kind, .info = *info};
  if (self->status == PLAIT_OK)
    note_status(self, plait_deadline_send(self->deadline, self->server, &request, sizeof request));
}

static bool on_request(plait_tcp_client *from, const plait_tcp_request *request) {
  if (request->kind != PLAIT_TCP_INFO ||
      (from->latest.version && request->info.rank != from->latest.rank))
    return false;
  from->latest = request->info;
  pass_on(relay_of(from), PLAIT_TCP_RELAYED_INFO, &from->latest);
  return true;
}

/* A client that has sent nothing is still connected to the server, which sees what becomes of it.
 */
static void on_lost(plait_tcp_client *client) {
  plait_tcp_relay *self = relay_of(client);
  if (client->latest.version) pass_on(self, PLAIT_TCP_RELAYED_LOSS, &client->latest);
  if (!self->lost.version && client->latest.failure != PLAIT_ERR_PEER_LOST)
    self->lost = client->latest;
  plait_tcp_client_close(client);
}

/* The client takes a finished handshake as final, and does not dial again. */
static void on_accepted(void *user, plait_handshake *handshake, const void *first_message) {
  (void)first_message;
  plait_tcp_relay *self = user;
  plait_stream stream = plait_handshake_take(handshake, NULL);
  if (self->clients.count >= self->room + PLAIT_MAX_PENDING_CONNECTIONS)
    plait_stream_close(&stream);
  else if (!plait_tcp_clients_add(&self->clients, stream))
    note_status(self, plait_fail_memory("a connection"));
}

/* A rank that does not get through stays with the server, so neither of these is a failure. */
static void on_dropped(void *user, const plait_handshake *handshake, const char *reason) {
  (void)handshake;
  plait_log(((plait_tcp_relay *)user)->settings->log, PLAIT_LOG_DEBUG,
            "a relay of the rendezvous dropped a connection: %s", reason);
}

static void on_cannot_accept(void *user, int code) { (void)user, (void)code; }

static void on_server_readable(void *user) { ((plait_tcp_relay *)user)->server_is_readable = true; }

static bool start_accepting(plait_tcp_relay *self, const plait_rank_info *mine) {
  plait_accept_options options = {.credentials = &self->credentials,
                                  .self.rank = mine->rank,
                                  .rank_limit = PLAIT_MAX_RANKS,
                                  .max_pending = self->room,
                                  .max_pending_time = PLAIT_TCP_MAX_PENDING_TIME,
                                  .keepalive = self->settings->keepalive,
                                  .user = self,
                                  .accepted = on_accepted,
                                  .dropped = on_dropped,
                                  .cannot_accept = on_cannot_accept};
  memcpy(options.self.job, mine->nonce, sizeof options.self.job);
  plait_poller *poller = &self->clients.poller.poller;
  self->server_watch = plait_watch_socket(poller, self->server, on_server_readable, self);
  return self->server_watch && plait_acceptor_open(&self->acceptor, poller, &options) == PLAIT_OK &&
         plait_acceptor_add_listener(&self->acceptor, self->listener, false) == PLAIT_OK;
}

static void stop_accepting(plait_tcp_relay *self) {
  plait_acceptor_close(&self->acceptor);
  plait_close(self->listener);
  self->listener = -1;
}

/* On the address from which this rank reached the server, unless PLAIT_INTERFACE rules that out. */
static int listen_for_clients(const plait_settings *settings, const plait_rank_info *mine,
                              int server, plait_address *address) {
  plait_rank_info place = *mine;
  place.addresses[0] = plait_ip_of_socket(server);
  place.address_count = 1;
  if (!place.addresses[0].port) return -1;
  bool allowed = !settings->network_interface || plait_ip_is_loopback(&place.addresses[0]);
  for (int i = 0; i < mine->address_count; i++)
    allowed |= plait_ip_equal(&mine->addresses[i], &place.addresses[0]);
  if (!allowed) place.addresses[0] = mine->addresses[0];
  plait_peer_table listening = {.local_listener = -1};
  if (plait_network_listen(settings, &place, &listening) != PLAIT_OK) {
    plait_peer_table_free(&listening);
    return -1;
  }
  *address = place.addresses[0];
  return listening.listeners[0];
}

plait_tcp_relay *plait_tcp_relay_open(const plait_settings *settings, const plait_rank_info *mine,
                                      int server, plait_tcp_request *offer) {
  plait_tcp_relay *self = malloc(sizeof *self);
  if (!self) return NULL;
  *self =
      (plait_tcp_relay){.clients = {.received = on_request, .lost = on_lost},
                        .settings = settings,
                        .credentials = {.secret = settings->secret},
                        .listener = listen_for_clients(settings, mine, server, &offer->listener),
                        .room = plait_tcp_fan_out(mine->size),
                        .server = server};
  plait_blocking_poller_init(&self->clients.poller);
  if (self->listener < 0 || !start_accepting(self, mine)) {
    plait_tcp_relay_close(self);
    return NULL;
  }
  offer->room = (uint16_t)self->room;
  return self;
}

plait_status plait_tcp_relay_await_server(plait_tcp_relay *self, const plait_deadline *deadline) {
  self->deadline = deadline;
  self->server_is_readable = false;
  self->status = PLAIT_OK;
  plait_watch_set_events(self->server_watch, POLLIN);
  while (self->status == PLAIT_OK && !self->server_is_readable)
    note_status(self, plait_blocking_poller_run_once(&self->clients.poller, deadline, PLAIT_NEVER));
  plait_watch_set_events(self->server_watch, 0);
  return self->status == PLAIT_OK ? PLAIT_OK : plait_fail(self->status, "%s", self->cause.text);
}

plait_status plait_tcp_relay_reply(plait_tcp_relay *self, const plait_bootstrap_reply *reply,
                                   const plait_rank_info *all, int32_t size) {
  stop_accepting(self);
  return plait_tcp_clients_reply(&self->clients, self->settings, reply, all, size);
}

const plait_rank_info *plait_tcp_relay_lost_client(const plait_tcp_relay *self) {
  return self->lost.version ? &self->lost : NULL;
}

void plait_tcp_relay_close(plait_tcp_relay *self) {
  if (!self) return;
  stop_accepting(self);
  plait_watch_close(self->server_watch);
  plait_tcp_clients_free(&self->clients);
  plait_credentials_free(&self->credentials);
  free(self);
}
