/* The rendezvous that one rank serves, on the caller's thread and only during start-up.
 *
 * Until a client's first rank info is acknowledged, its connection is pending in the acceptor,
 * which may drop it, and the client then dials again. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/descriptor.h"
#include "bootstrap/exchange.h"
#include "bootstrap/gather_state.h"
#include "bootstrap/tcp/placement.h"
#include "net/acceptor.h"

/* How long a taken port may take to come free. A child between fork and exec can hold it. */
#define PORT_GRACE (100 * PLAIT_MILLISECOND)

typedef struct {
  plait_exchange exchange;
  const plait_settings *settings;
  const char *name; /* of this process, for messages */
  plait_credentials credentials;
  plait_identity identity; /* in the handshake */
  plait_address address;   /* of the first listener */
  /* They and the acceptor are open until the first round has been gathered. */
  int listeners[PLAIT_MAX_ADDRESSES], listener_count;
  plait_acceptor acceptor;
  plait_tcp_clients clients;
  int max_clients;
  int fan_out;               /* 0 if the job needs no relays */
  plait_gather_state gather; /* of the current round */
  char refusal[160];         /* why a connection that spoke plait's protocol was last refused */
  char lookup_failure[160];  /* why the endpoint's name did not resolve at the start, if so */
} server;

/* ---- Gathering ---- */

static server *server_of(const plait_tcp_client *client) {
  return PLAIT_CONTAINER(client->clients, server, clients);
}

/* A client that may yet move holds its place among the pending connections, so that the two
 * together stay within the descriptors. */
static void count_unsettled(server *self) {
  if (self->fan_out && self->listener_count)
    plait_acceptor_reserve(&self->acceptor, plait_tcp_count_unsettled(&self->clients));
}

static void report_loss(server *self, const plait_rank_info *info) {
  if (!plait_gather_state_has(&self->gather, info->rank)) self->gather.arrived++;
  plait_gather_state_fail(&self->gather, plait_rank_info_fail_lost(info));
}

static void on_lost(plait_tcp_client *client) {
  server *self = server_of(client);
  report_loss(self, &client->latest);
  plait_tcp_forget_relay(client);
  plait_tcp_client_close(client);
  count_unsettled(self);
}

static bool handle_request(server *self, plait_tcp_client *from, const plait_tcp_request *request) {
  switch (request->kind) {
    case PLAIT_TCP_INFO:
      if (request->info.rank != from->latest.rank) return false;
      from->latest = request->info;
      plait_gather_state_add(&self->gather, &request->info);
      return true;
    case PLAIT_TCP_OFFER:
      return plait_tcp_place(from, request, self->fan_out);
    case PLAIT_TCP_STAY:
      return plait_tcp_keep(from);
    case PLAIT_TCP_RELAYED_INFO:
      if (!from->is_relay) return false;
      plait_gather_state_add(&self->gather, &request->info);
      plait_tcp_release(&self->clients, &request->info);
      return true;
    case PLAIT_TCP_RELAYED_LOSS:
      if (from->is_relay) report_loss(self, &request->info);
      return from->is_relay;
    default:
      return false;
  }
}

static bool on_request(plait_tcp_client *from, const plait_tcp_request *request) {
  server *self = server_of(from);
  bool in_order = handle_request(self, from, request);
  count_unsettled(self);
  return in_order;
}

/* Closing a connection here makes its rank dial again. */
static void on_accepted(void *user, plait_handshake *handshake, const void *first_message) {
  server *self = user;
  plait_stream stream = plait_handshake_take(handshake, NULL);
  plait_rank_info info;
  if (!plait_tcp_parse_info(first_message, &info) || info.rank != handshake->peer.rank ||
      self->clients.count == self->max_clients) {
    plait_stream_close(&stream);
    return;
  }
  plait_tcp_client *client = plait_tcp_clients_add(&self->clients, stream);
  if (!client) return;
  client->latest = info;
  client->stage = self->fan_out ? PLAIT_TCP_OFFERING : PLAIT_TCP_SETTLED;
  count_unsettled(self);
  plait_gather_state_add(&self->gather, &info);
  plait_address own = plait_ip_of_socket(stream.descriptor);
  if (info.machine != self->gather.own->machine && !plait_ip_is_loopback(&own))
    self->exchange.reachable_address = own;
  uint8_t acknowledgement = self->fan_out ? PLAIT_TCP_ASKS_OFFER : PLAIT_TCP_JOINED;
  if (plait_stream_send(&client->stream, &(struct iovec){&acknowledgement, 1}, 1) != 1)
    on_lost(client);
}

static void on_dropped(void *user, const plait_handshake *handshake, const char *reason) {
  server *self = user;
  if (handshake->status == PLAIT_ERR_SYSTEM)
    plait_gather_state_fail(&self->gather, plait_fail(PLAIT_ERR_SYSTEM, "%s", reason));
  if (handshake->status != PLAIT_ERR_AUTH) return;
  (void)snprintf(self->refusal, sizeof self->refusal, "%s", reason);
  plait_log(self->settings->log, PLAIT_LOG_INFO, "%s refused a connection: %s", self->name,
            self->refusal);
  /* Another version can prove nothing, so it must not end a job that has a secret. */
  if (handshake->other_version && !self->settings->secret) {
    self->gather.arrived++;
    plait_gather_state_fail(
        &self->gather, plait_fail(PLAIT_ERR_MISMATCH, "%s refused a rank: %s", self->name, reason));
  }
}

static bool has_gathered(const server *self) {
  const plait_gather_state *gather = &self->gather;
  return plait_gather_state_is_final(gather) &&
         (gather->reply.status != PLAIT_OK || !self->acceptor.reserved);
}

/* With no connection left that may yet close, it is the ranks that have used up the descriptors. */
static void on_cannot_accept(void *user, int code) {
  server *self = user;
  plait_gather_state *gather = &self->gather;
  if (!plait_is_shortage(code) || self->acceptor.pending_count + self->acceptor.reserved > 0 ||
      plait_gather_state_is_final(gather))
    return;
  plait_gather_state_fail(
      gather, plait_fail_system(code,
                                "%s cannot hold more than %d ranks' connections%s: raise "
                                "ulimit -n",
                                self->name, self->clients.count,
                                self->fan_out && self->clients.count > 2 * self->fan_out
                                    ? ", and they could not connect to each other (PLAIT_PORTS)"
                                    : ""));
  gather->reply_time = 0;
}

static plait_status start_accepting(server *self, int32_t size) {
  int fan_out = plait_tcp_fan_out(size);
  self->fan_out = size - 1 > fan_out ? fan_out : 0;
  self->max_clients = size + PLAIT_MAX_PENDING_CONNECTIONS;
  /* Any rank is let in, so that one that disagrees on the job's size can be told so. */
  plait_accept_options options = {.credentials = &self->credentials,
                                  .self = self->identity,
                                  .rank_limit = PLAIT_MAX_RANKS,
                                  .first_message_size = sizeof(plait_rank_info),
                                  .max_pending = self->max_clients,
                                  .max_pending_time = PLAIT_TCP_MAX_PENDING_TIME,
                                  .keepalive = self->settings->keepalive,
                                  .user = self,
                                  .accepted = on_accepted,
                                  .dropped = on_dropped,
                                  .cannot_accept = on_cannot_accept};
  /* The rest wait in the kernel's backlog, which costs no descriptor. */
  if (self->fan_out)
    options.max_pending = (int)PLAIT_MIN(options.max_pending, sysconf(_SC_OPEN_MAX) / 4);
  plait_status status =
      plait_acceptor_open(&self->acceptor, &self->clients.poller.poller, &options);
  for (int i = 0; i < self->listener_count && status == PLAIT_OK; i++)
    status = plait_acceptor_add_listener(&self->acceptor, self->listeners[i], false);
  return status;
}

static void stop_accepting(server *self) {
  plait_acceptor_close(&self->acceptor);
  while (self->listener_count) plait_close(self->listeners[--self->listener_count]);
}

static void gather_infos(server *self) {
  plait_deadline deadline = plait_deadline_start(self->settings, self->settings->timeout);
  plait_status status = PLAIT_OK;
  while (status == PLAIT_OK && !has_gathered(self))
    status =
        plait_blocking_poller_run_once(&self->clients.poller, &deadline, self->gather.reply_time);
  if (status == PLAIT_ERR_TIMEOUT) plait_error_set("start-up timed out (PLAIT_TIMEOUT)");
  if (status != PLAIT_OK) plait_gather_state_fail(&self->gather, status);
}

/* A rank that stops while it is being placed is not missing, and a relay that stops makes all its
 * clients seem so. */
static void name_silent_client(const server *self, char *text, size_t capacity) {
  const plait_tcp_client *client;
  LIST_FOREACH(client, &self->clients.all, list) {
    bool has_come = plait_gather_state_has(&self->gather, client->latest.rank);
    if (client->stage == PLAIT_TCP_SETTLED && (has_come || !client->is_relay)) continue;
    (void)snprintf(text, capacity, "; %s%s%s has stopped answering",
                   plait_rank_info_describe(&client->latest).text,
                   client->relay      ? " or its relay "
                   : client->is_relay ? ", the relay of other ranks,"
                                      : "",
                   client->relay ? plait_rank_info_describe(&client->relay->latest).text : "");
    return;
  }
}

/* The likeliest cause of a timeout is a rank that dials another address, or was refused. */
static void explain_timeout(const server *self, plait_bootstrap_reply *reply) {
  size_t used = strlen(reply->message);
  name_silent_client(self, reply->message + used, sizeof reply->message - used);
  used = strlen(reply->message);
  (void)snprintf(reply->message + used, sizeof reply->message - used, "; %s listened on %s%s%s%s%s",
                 self->name, plait_address_describe(&self->address).text,
                 *self->refusal ? " and refused a connection because " : "", self->refusal,
                 *self->lookup_failure ? "; when it began, " : "", self->lookup_failure);
}

/* ---- The exchange ---- */

static plait_status allgather(plait_exchange *exchange, const plait_rank_info *mine,
                              plait_rank_info *all) {
  server *self = PLAIT_CONTAINER(exchange, server, exchange);
  plait_status status = self->listener_count ? start_accepting(self, mine->size) : PLAIT_OK;
  if (status != PLAIT_OK) return status;
  self->gather = plait_gather_state_start(self->settings, mine, all);
  gather_infos(self);
  /* The port must be free before any rank goes on, since its next communicator may use it. */
  stop_accepting(self);
  plait_bootstrap_reply *reply = &self->gather.reply;
  if (reply->status == PLAIT_ERR_TIMEOUT) explain_timeout(self, reply);
  reply->reachable_address = exchange->reachable_address;
  status = plait_tcp_clients_reply(&self->clients, self->settings, reply, all, mine->size);
  return reply->status == PLAIT_OK ? status : plait_bootstrap_reply_parse(reply);
}

static void close_server(plait_exchange *exchange) {
  server *self = PLAIT_CONTAINER(exchange, server, exchange);
  stop_accepting(self);
  plait_tcp_clients_free(&self->clients);
  plait_credentials_free(&self->credentials);
  free(self);
}

/* Takes the listeners, also if it gives NULL. */
static server *create_server(const plait_settings *settings, const char *name,
                             const plait_address *address, const int *listeners, int count) {
  server *self = malloc(sizeof *self);
  if (!self) {
    while (count) plait_close(listeners[--count]);
    return NULL;
  }
  *self = (server){.exchange = {.allgather = allgather, .close = close_server},
                   .settings = settings,
                   .name = name,
                   .credentials = {.secret = settings->secret},
                   .address = *address,
                   .listener_count = count,
                   .clients = {.received = on_request, .lost = on_lost}};
  memcpy(self->listeners, listeners, (size_t)count * sizeof *listeners);
  plait_blocking_poller_init(&self->clients.poller);
  return self;
}

plait_status plait_tcp_server_open_announced(const plait_settings *settings,
                                             const plait_rank_info *announced, const int *listeners,
                                             plait_exchange **exchange) {
  server *self =
      create_server(settings, "rank 0", announced->addresses, listeners, announced->address_count);
  if (!self) return plait_fail_memory("the rendezvous");
  memcpy(self->identity.job, announced->nonce, sizeof self->identity.job);
  *exchange = &self->exchange;
  return PLAIT_OK;
}

plait_status plait_tcp_server_open(const plait_settings *settings, plait_tcp_rendezvous rendezvous,
                                   plait_exchange **exchange) {
  plait_endpoint *endpoint = rendezvous.endpoint;
  const char *name = plait_tcp_server_name(&rendezvous);
  /* The server does not wait for its name, which may resolve only once it is listening. */
  plait_status resolved = plait_endpoint_resolve(endpoint);
  if (resolved != PLAIT_OK && resolved != PLAIT_ERR_ARGUMENT) return resolved;
  plait_error_text lookup_failure = plait_error_keep();
  plait_address address = plait_endpoint_server_address(endpoint);
  int listener = plait_endpoint_listen(settings, &address, PORT_GRACE);
  if (listener < 0 && errno == EADDRINUSE)
    return plait_tcp_client_open(settings, rendezvous, exchange);
  if (listener < 0)
    return plait_fail_system(errno, "%s cannot listen on %s (%s)", name,
                             plait_address_describe(&address).text, endpoint->port_setting);
  server *self = create_server(settings, name, &address, &listener, 1);
  if (!self) return plait_fail_memory("the rendezvous");
  if (resolved != PLAIT_OK)
    (void)snprintf(self->lookup_failure, sizeof self->lookup_failure, "%.*s",
                   (int)sizeof self->lookup_failure - 1, lookup_failure.text);
  *exchange = &self->exchange;
  return PLAIT_OK;
}
