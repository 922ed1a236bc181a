/* A rank's side of the rendezvous that rank 0 serves. */
#include <stdlib.h>

#include "base/descriptor.h"
#include "bootstrap/exchange.h"
#include "bootstrap/tally.h"
#include "socket/handshake.h"

/* How long a rank 0 that found its port taken waits to learn whether another rank 0 has it. */
#define PROBE_LIMIT (500 * PLAIT_MILLISECOND)

typedef struct {
  plait_exchange exchange;
  const plait_settings *settings;
  const plait_endpoint *endpoint;
  plait_credentials credentials;
  int socket;
} client;

/* Takes the socket. Under PLAIT_OK, `self->socket` is -1 if this rank must dial again. */
static plait_status greet(client *self, const plait_patience *patience, int socket, int32_t rank) {
  plait_handshake handshake;
  plait_handshake_dial(&handshake, &self->credentials, socket, false, &(plait_party){.rank = rank},
                       0, -1);
  plait_status status = PLAIT_OK;
  plait_handshake_result result;
  do {
    result = plait_handshake_step(&handshake);
    if (result == PLAIT_HANDSHAKE_READ) status = plait_patience_await(patience, socket, POLLIN);
    if (result == PLAIT_HANDSHAKE_WRITE) status = plait_patience_await(patience, socket, POLLOUT);
  } while (status == PLAIT_OK && result < PLAIT_HANDSHAKE_DONE);
  if (result == PLAIT_HANDSHAKE_DONE)
    self->socket = plait_handshake_take(&handshake, NULL).descriptor;
  if (result == PLAIT_HANDSHAKE_FAILED) status = handshake.status;
  if (status == PLAIT_ERR_AUTH && handshake.answer.version != PLAIT_WIRE_VERSION)
    status = PLAIT_ERR_MISMATCH;
  plait_handshake_close(&handshake);
  return status;
}

/* Under PLAIT_OK rank 0 has the card. */
static plait_status join(client *self, const plait_patience *patience, const plait_card *mine) {
  for (;;) {
    int socket;
    plait_status status = plait_endpoint_connect(self->endpoint, patience, true, &socket);
    if (status == PLAIT_OK) status = greet(self, patience, socket, mine->rank);
    if (status != PLAIT_OK) return status;
    if (self->socket >= 0) {
      char acknowledgement;
      status = plait_patience_send(patience, self->socket, mine, sizeof *mine);
      if (status == PLAIT_OK)
        status = plait_patience_receive(patience, self->socket, &acknowledgement, 1);
      if (status != PLAIT_ERR_PEER_LOST) return status;
      plait_close(self->socket);
      self->socket = -1;
    }
    status = plait_patience_pause(patience, plait_now());
    if (status == PLAIT_ERR_TIMEOUT) plait_error_set("whatever listens there hangs up");
    if (status != PLAIT_OK) return status;
  }
}

static plait_status explain_join(const client *self, plait_status status, int32_t rank) {
  const plait_endpoint *endpoint = self->endpoint;
  if (status == PLAIT_OK || status == PLAIT_ERR_ABORTED) return status;
  if (rank == 0)
    return plait_fail(PLAIT_ERR_SYSTEM,
                      "rank 0 cannot listen on port %u, which is already in use: choose another "
                      "with %s",
                      endpoint->port, endpoint->port_setting);
  if (status == PLAIT_ERR_TIMEOUT)
    return plait_fail(
        status, "start-up timed out (PLAIT_TIMEOUT): rank 0 never came to %s (%s): %s",
        plait_endpoint_describe(endpoint).text, endpoint->host_setting, plait_last_error());
  return plait_fail(status, "cannot join rank 0 at %s (%s): %s",
                    plait_endpoint_describe(endpoint).text, endpoint->port_setting,
                    plait_last_error());
}

/* Tells rank 0, which alone knows who is missing. If that fails, reading its answer says why. */
static void give_up(client *self, const plait_patience *patience, const plait_card *mine,
                    plait_status why) {
  plait_card last = *mine;
  last.failure = why;
  if (plait_card_seal(&last, self->settings->secret) == PLAIT_OK)
    (void)plait_patience_send(patience, self->socket, &last, sizeof last);
}

static plait_status hear_verdict(client *self, plait_patience *patience, const plait_card *mine,
                                 plait_card *all) {
  plait_status status = plait_patience_await(patience, self->socket, POLLIN);
  if (status != PLAIT_OK) {
    *patience = plait_patience_start(self->settings, PLAIT_TALLY_GRACE);
    give_up(self, patience, mine, status);
    if (status == PLAIT_ERR_ABORTED) return plait_fail(status, "start-up was interrupted");
  }
  plait_verdict verdict;
  status = plait_patience_receive(patience, self->socket, &verdict, sizeof verdict);
  if (status == PLAIT_OK && verdict.status != PLAIT_OK) return plait_verdict_parse(&verdict);
  if (status == PLAIT_OK)
    status = plait_patience_receive(patience, self->socket, all, (size_t)mine->size * sizeof *all);
  /* A rank beside rank 0 has learnt nothing from its own way there. */
  if (status == PLAIT_OK && all[0].machine == mine->machine)
    self->exchange.reached = verdict.reached;
  if (status == PLAIT_OK || status == PLAIT_ERR_ABORTED) return status;
  return plait_fail(
      status, "rank 0 at %s %s during start-up: %s", plait_endpoint_describe(self->endpoint).text,
      status == PLAIT_ERR_TIMEOUT ? "timed out (PLAIT_TIMEOUT)" : "was lost", plait_last_error());
}

static plait_status swap(plait_exchange *exchange, const plait_card *mine, plait_card *all) {
  client *self = PLAIT_CONTAINER(exchange, client, exchange);
  plait_patience patience = plait_patience_start(self->settings, self->settings->timeout);
  if (self->socket < 0) {
    plait_patience probe = plait_patience_start(self->settings, PROBE_LIMIT);
    plait_status status = join(self, mine->rank == 0 ? &probe : &patience, mine);
    if (status != PLAIT_OK) return explain_join(self, status, mine->rank);
    exchange->reached = plait_ip_of_socket(self->socket);
  } else {
    /* A rank 0 that has closed may have left its reason. */
    (void)plait_patience_send(&patience, self->socket, mine, sizeof *mine);
  }
  return hear_verdict(self, &patience, mine, all);
}

static void close_client(plait_exchange *exchange) {
  client *self = PLAIT_CONTAINER(exchange, client, exchange);
  plait_close(self->socket);
  plait_credentials_free(&self->credentials);
  free(self);
}

plait_status plait_tcp_client_open(const plait_settings *settings, const plait_endpoint *endpoint,
                                   plait_exchange **exchange) {
  client *self = malloc(sizeof *self);
  if (!self) return plait_fail_memory("the rendezvous");
  *self = (client){.exchange = {.swap = swap, .close = close_client},
                   .settings = settings,
                   .endpoint = endpoint,
                   .credentials = {.secret = settings->secret},
                   .socket = -1};
  *exchange = &self->exchange;
  return PLAIT_OK;
}
