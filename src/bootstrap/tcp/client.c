/* A rank's side of the rendezvous that another rank serves. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/descriptor.h"
#include "bootstrap/exchange.h"
#include "bootstrap/gather_state.h"
#include "bootstrap/tcp/clients.h"
#include "bootstrap/tcp/relay.h"

/* How long a server that found its port taken waits to learn whether another of this job has it.
 * For a first task that is no mistake, so it is more patient. */
#define PROBE_LIMIT (500 * PLAIT_MILLISECOND)
#define FIRST_TASK_PROBE_LIMIT (3 * PLAIT_SECOND)
/* How long a rank tries to reach its relay, before it stays with the server. */
#define RELAY_DIAL_LIMIT (5 * PLAIT_SECOND)

typedef struct {
  plait_exchange exchange;
  const plait_settings *settings;
  plait_tcp_rendezvous rendezvous;
  /* If rank 0 has announced where it listens: its info, and the rendezvous's endpoint. */
  plait_rank_info announced;
  plait_endpoint announced_endpoint;
  plait_credentials credentials;
  plait_address own_address; /* on the way to the server */
  int socket;                /* on which the reply comes */
  int next_socket;           /* to its relay, until the server has let go of this rank */
  bool is_relayed;           /* `socket` leads to its relay */
  plait_rank_info its_relay;
  plait_tcp_relay *relay; /* if it is one itself */
} client;

static plait_status send_request(const plait_deadline *deadline, int socket,
                                 plait_tcp_request_kind kind, const plait_rank_info *info) {
  plait_tcp_request request = {.kind = kind, .info = *info};
  return plait_deadline_send(deadline, socket, &request, sizeof request);
}

/* ---- Joining ---- */

/* For a rank that is known to be listening. */
static plait_status dial_rank(client *self, const plait_rank_info *mine,
                              const plait_rank_info *peer, const plait_address *addresses,
                              int address_count, const plait_deadline *deadline, int *socket) {
  plait_dial_options options = {.addresses = addresses,
                                .address_count = address_count,
                                .stagger = 250 * PLAIT_MILLISECOND,
                                .retry = PLAIT_RETRY_TIMEOUTS,
                                .credentials = &self->credentials,
                                .self.rank = mine->rank,
                                .peer = peer->rank};
  memcpy(options.self.job, peer->nonce, sizeof options.self.job);
  return plait_blocking_dial(options, deadline, socket);
}

static plait_status dial_server(client *self, plait_deadline *deadline,
                                const plait_rank_info *mine) {
  const plait_rank_info *announced = &self->announced;
  if (announced->address_count)
    return dial_rank(self, mine, announced, announced->addresses, announced->address_count,
                     deadline, &self->socket);
  /* In the handshake the server calls itself rank 0, whatever its rank. */
  plait_dial_options options = {
      .credentials = &self->credentials, .self.rank = mine->rank, .peer = 0};
  return plait_endpoint_dial(self->rendezvous.endpoint, options, deadline, &self->socket);
}

/* Connects and sends the first rank info, and starts again if the server drops the connection
 * before it has acknowledged that. */
static plait_status join(client *self, plait_deadline *deadline, const plait_rank_info *mine,
                         uint8_t *acknowledgement) {
  for (;;) {
    plait_status status = dial_server(self, deadline, mine);
    if (status != PLAIT_OK) return status;
    status = plait_deadline_send(deadline, self->socket, mine, sizeof *mine);
    if (status == PLAIT_OK)
      status = plait_deadline_receive(deadline, self->socket, acknowledgement, 1);
    if (status != PLAIT_ERR_PEER_LOST) return status;
    plait_close(self->socket);
    self->socket = -1;
    status = plait_deadline_back_off(deadline, plait_now());
    if (status != PLAIT_ERR_ABORTED && plait_deadline_remaining(deadline) <= 0)
      return plait_fail(PLAIT_ERR_TIMEOUT, "whatever listens there hangs up");
    if (status != PLAIT_OK) return status;
  }
}

static plait_status explain_join(const client *self, plait_status status) {
  const plait_endpoint *endpoint = self->rendezvous.endpoint;
  const char *server = plait_tcp_server_name(&self->rendezvous);
  if (status == PLAIT_OK || status == PLAIT_ERR_ABORTED) return status;
  if (self->rendezvous.is_server)
    return plait_fail(PLAIT_ERR_SYSTEM,
                      "%s cannot listen on port %u, which is already in use: choose another "
                      "with %s",
                      server, endpoint->port, endpoint->port_setting);
  if (self->announced.address_count)
    return plait_fail(status,
                      "%s serves the rest of a large job's start-up at %s (PLAIT_INTERFACE, "
                      "PLAIT_PORTS), but has ended or cannot be reached: %s",
                      plait_rank_info_describe(&self->announced).text,
                      plait_address_describe(self->announced.addresses).text, plait_last_error());
  if (status == PLAIT_ERR_TIMEOUT)
    return plait_fail(status, "start-up timed out (PLAIT_TIMEOUT): %s never came to %s (%s): %s",
                      server, plait_endpoint_describe(endpoint).text, endpoint->host_setting,
                      plait_last_error());
  return plait_fail(status, "cannot join %s at %s (%s): %s", server,
                    plait_endpoint_describe(endpoint).text, endpoint->port_setting,
                    plait_last_error());
}

/* ---- Replies ---- */

/* Tells the server, which alone knows who is missing. If that fails, reading its answer says why.
 */
static void give_up(client *self, const plait_deadline *deadline, const plait_rank_info *mine,
                    plait_status why) {
  plait_error_text cause = plait_error_keep();
  plait_rank_info last = *mine;
  last.failure = why;
  if (plait_rank_info_add_proof(&last, self->settings->secret) == PLAIT_OK) {
    (void)send_request(deadline, self->socket, PLAIT_TCP_INFO, &last);
    if (self->next_socket >= 0)
      (void)send_request(deadline, self->next_socket, PLAIT_TCP_INFO, &last);
  }
  plait_error_set("%s", cause.text);
}

static plait_status receive(client *self, const plait_deadline *deadline, void *bytes,
                            size_t size) {
  plait_status status = plait_deadline_receive(deadline, self->socket, bytes, size);
  if (status == PLAIT_OK || status == PLAIT_ERR_ABORTED) return status;
  /* A server that closes with the report of that loss unread cuts its reply short. */
  const plait_rank_info *lost = self->relay ? plait_tcp_relay_lost_client(self->relay) : NULL;
  if (lost) return plait_rank_info_fail_lost(lost);
  const char *fate = status == PLAIT_ERR_TIMEOUT ? "timed out (PLAIT_TIMEOUT)" : "was lost";
  if (self->is_relayed)
    return plait_fail(status, "%s, this rank's relay, %s during start-up: %s",
                      plait_rank_info_describe(&self->its_relay).text, fate, plait_last_error());
  return plait_fail(
      status, "%s at %s %s during start-up: %s", plait_tcp_server_name(&self->rendezvous),
      plait_endpoint_describe(self->rendezvous.endpoint).text, fate, plait_last_error());
}

/* The reply's own status is the result. */
static plait_status receive_reply(client *self, plait_deadline *deadline,
                                  const plait_rank_info *mine, plait_bootstrap_reply *reply) {
  plait_status status = self->relay ? plait_tcp_relay_await_server(self->relay, deadline)
                                    : plait_deadline_wait_for(deadline, self->socket, POLLIN);
  if (status != PLAIT_OK) {
    /* The server answers a timeout at once. A relay waits less long than its clients, so that they
     * hear from it if the server is silent. */
    *deadline = plait_deadline_start(self->settings,
                                     (self->is_relayed ? 2 : 1) * PLAIT_FAILURE_REPLY_DELAY);
    give_up(self, deadline, mine, status);
    if (status == PLAIT_ERR_ABORTED) return plait_fail(status, "start-up was interrupted");
    if (status != PLAIT_ERR_TIMEOUT && status != PLAIT_ERR_PEER_LOST) return status;
  }
  status = receive(self, deadline, reply, sizeof *reply);
  return status == PLAIT_OK ? plait_bootstrap_reply_parse(reply) : status;
}

/* ---- Being placed ---- */

static plait_status move_to_relay(client *self, plait_deadline *deadline,
                                  const plait_rank_info *mine, const plait_address *listener) {
  plait_deadline part = plait_deadline_start(
      self->settings, PLAIT_MIN(plait_deadline_remaining(deadline) / 2, RELAY_DIAL_LIMIT));
  plait_status status =
      dial_rank(self, mine, &self->its_relay, listener, 1, &part, &self->next_socket);
  if (status == PLAIT_ERR_ABORTED) {
    give_up(self, deadline, mine, status);
    return status;
  }
  if (status == PLAIT_OK) status = send_request(deadline, self->next_socket, PLAIT_TCP_INFO, mine);
  if (status != PLAIT_OK) {
    plait_log(self->settings->log, PLAIT_LOG_INFO, "rank %d cannot use the relay at %s: %s",
              mine->rank, plait_address_describe(listener).text, plait_last_error());
    plait_close(self->next_socket);
    self->next_socket = -1;
    (void)send_request(deadline, self->socket, PLAIT_TCP_STAY, mine);
    return PLAIT_OK;
  }
  plait_tcp_relay_close(self->relay);
  self->relay = NULL;
  plait_bootstrap_reply release;
  status = receive_reply(self, deadline, mine, &release);
  /* Otherwise the relay would take this rank's leaving for the cause. */
  if (status == PLAIT_ERR_PEER_LOST) give_up(self, deadline, mine, status);
  if (status != PLAIT_OK) return status;
  plait_close(self->socket);
  self->socket = self->next_socket;
  self->next_socket = -1;
  self->is_relayed = true;
  return PLAIT_OK;
}

static plait_status get_placed(client *self, plait_deadline *deadline,
                               const plait_rank_info *mine) {
  plait_tcp_request offer = {.kind = PLAIT_TCP_OFFER, .info = *mine};
  self->relay = plait_tcp_relay_open(self->settings, mine, self->socket, &offer);
  (void)plait_deadline_send(deadline, self->socket, &offer, sizeof offer);
  plait_bootstrap_reply reply;
  plait_tcp_placement placement;
  plait_status status = receive_reply(self, deadline, mine, &reply);
  if (status == PLAIT_OK) status = receive(self, deadline, &placement, sizeof placement);
  if (status != PLAIT_OK || !placement.listener.port) return status;
  if (!plait_tcp_parse_info(&placement.relay, &self->its_relay))
    return plait_fail(PLAIT_ERR_MISMATCH, "rank 0's answer at start-up is malformed");
  return move_to_relay(self, deadline, mine, &placement.listener);
}

/* ---- The exchange ---- */

static plait_status send_info(client *self, plait_deadline *deadline, const plait_rank_info *mine) {
  if (self->socket >= 0) {
    /* If this fails because the server has closed, its reply may still be there to say why. */
    (void)send_request(deadline, self->socket, PLAIT_TCP_INFO, mine);
    return PLAIT_OK;
  }
  plait_deadline probe = plait_deadline_start(
      self->settings, self->rendezvous.served_by_first_task ? FIRST_TASK_PROBE_LIMIT : PROBE_LIMIT);
  uint8_t acknowledgement = PLAIT_TCP_JOINED;
  plait_status status =
      join(self, self->rendezvous.is_server ? &probe : deadline, mine, &acknowledgement);
  if (status != PLAIT_OK) return explain_join(self, status);
  self->exchange.reachable_address = self->own_address = plait_ip_of_socket(self->socket);
  return acknowledgement == PLAIT_TCP_ASKS_OFFER ? get_placed(self, deadline, mine) : PLAIT_OK;
}

static bool shares_machine_with_server(const client *self, const plait_rank_info *mine,
                                       const plait_rank_info *all) {
  if (!self->rendezvous.served_by_first_task) return all[0].machine == mine->machine;
  return plait_ip_is_loopback(&self->own_address) ||
         plait_endpoint_has_address(self->rendezvous.endpoint, &self->own_address);
}

/* A relay's clients get its error. If that is its own, they get what the server will tell the rest.
 */
static plait_status pass_on_failure(client *self, plait_status status, const plait_rank_info *mine,
                                    plait_bootstrap_reply *reply, const plait_rank_info *all) {
  plait_error_text cause = plait_error_keep();
  if (reply->status == PLAIT_OK) {
    bool is_own = status != PLAIT_ERR_TIMEOUT && status != PLAIT_ERR_PEER_LOST;
    plait_bootstrap_reply_fail(reply,
                               is_own ? plait_rank_info_fail_given_up(mine, status) : status);
  }
  (void)plait_tcp_relay_reply(self->relay, reply, all, mine->size);
  return plait_fail(status, "%s", cause.text);
}

static plait_status allgather(plait_exchange *exchange, const plait_rank_info *mine,
                              plait_rank_info *all) {
  client *self = PLAIT_CONTAINER(exchange, client, exchange);
  plait_deadline deadline = plait_deadline_start(self->settings, self->settings->timeout);
  plait_bootstrap_reply reply = {.status = PLAIT_OK};
  plait_status status = send_info(self, &deadline, mine);
  if (status == PLAIT_OK) status = receive_reply(self, &deadline, mine, &reply);
  if (status == PLAIT_OK) status = receive(self, &deadline, all, (size_t)mine->size * sizeof *all);
  if (status != PLAIT_OK)
    return self->relay ? pass_on_failure(self, status, mine, &reply, all) : status;
  /* A rank on the server's machine has connected locally, so it takes the address by which other
   * hosts reached the server. */
  if (shares_machine_with_server(self, mine, all))
    exchange->reachable_address = reply.reachable_address;
  return self->relay ? plait_tcp_relay_reply(self->relay, &reply, all, mine->size) : PLAIT_OK;
}

static void close_client(plait_exchange *exchange) {
  client *self = PLAIT_CONTAINER(exchange, client, exchange);
  plait_tcp_relay_close(self->relay);
  plait_close(self->socket);
  plait_close(self->next_socket);
  plait_credentials_free(&self->credentials);
  free(self);
}

plait_status plait_tcp_client_open(const plait_settings *settings, plait_tcp_rendezvous rendezvous,
                                   plait_exchange **exchange) {
  client *self = malloc(sizeof *self);
  if (!self) return plait_fail_memory("the rendezvous");
  *self = (client){.exchange = {.allgather = allgather, .close = close_client},
                   .settings = settings,
                   .rendezvous = rendezvous,
                   .credentials = {.secret = settings->secret},
                   .socket = -1,
                   .next_socket = -1};
  *exchange = &self->exchange;
  return PLAIT_OK;
}

plait_status plait_tcp_client_open_announced(const plait_settings *settings,
                                             const plait_rank_info *announced,
                                             plait_exchange **exchange) {
  plait_status status = plait_tcp_client_open(settings, (plait_tcp_rendezvous){0}, exchange);
  if (status != PLAIT_OK) return status;
  client *self = PLAIT_CONTAINER(*exchange, client, exchange);
  self->announced = *announced;
  plait_endpoint *endpoint = self->rendezvous.endpoint = &self->announced_endpoint;
  (void)snprintf(endpoint->host, sizeof endpoint->host, "%s", announced->hostname);
  endpoint->port = announced->addresses[0].port;
  return PLAIT_OK;
}
