/* A rank's side of the rendezvous that rank 0 serves. */
#include <stdlib.h>

#include "base/descriptor.h"
#include "bootstrap/exchange.h"
#include "bootstrap/gather_state.h"
#include "net/blocking_dial.h"

/* How long a rank 0 that found its port taken waits to learn whether another rank 0 has it. */
#define PROBE_LIMIT (500 * PLAIT_MILLISECOND)

typedef struct {
  plait_exchange exchange;
  const plait_settings *settings;
  const plait_endpoint *endpoint;
  plait_credentials credentials;
  int socket;
} client;

/* Connects and sends the first rank info, and starts again if rank 0 drops the connection before it
 * has acknowledged that. */
static plait_status join(client *self, const plait_deadline *deadline,
                         const plait_rank_info *mine) {
  plait_dial_options options = {.addresses = self->endpoint->addresses,
                                .address_count = self->endpoint->address_count,
                                .retry = PLAIT_RETRY_ALL,
                                .credentials = &self->credentials,
                                .self.rank = mine->rank,
                                .peer = 0};
  for (;;) {
    plait_status status = plait_blocking_dial(options, deadline, &self->socket);
    if (status != PLAIT_OK) return status;
    char acknowledgement;
    status = plait_deadline_send(deadline, self->socket, mine, sizeof *mine);
    if (status == PLAIT_OK)
      status = plait_deadline_receive(deadline, self->socket, &acknowledgement, 1);
    if (status != PLAIT_ERR_PEER_LOST) return status;
    plait_close(self->socket);
    self->socket = -1;
    status = plait_deadline_back_off(deadline, plait_now());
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
static void give_up(client *self, const plait_deadline *deadline, const plait_rank_info *mine,
                    plait_status why) {
  plait_rank_info last = *mine;
  last.failure = why;
  if (plait_rank_info_add_proof(&last, self->settings->secret) == PLAIT_OK)
    (void)plait_deadline_send(deadline, self->socket, &last, sizeof last);
}

static plait_status receive_reply(client *self, plait_deadline *deadline,
                                  const plait_rank_info *mine, plait_rank_info *all) {
  plait_status status = plait_deadline_wait_for(deadline, self->socket, POLLIN);
  if (status != PLAIT_OK) {
    *deadline = plait_deadline_start(self->settings, PLAIT_FAILURE_REPLY_DELAY);
    give_up(self, deadline, mine, status);
    if (status == PLAIT_ERR_ABORTED) return plait_fail(status, "start-up was interrupted");
  }
  plait_bootstrap_reply reply;
  status = plait_deadline_receive(deadline, self->socket, &reply, sizeof reply);
  if (status == PLAIT_OK && reply.status != PLAIT_OK) return plait_bootstrap_reply_parse(&reply);
  if (status == PLAIT_OK)
    status = plait_deadline_receive(deadline, self->socket, all, (size_t)mine->size * sizeof *all);
  /* A rank on rank 0's machine has connected locally, so it takes the address by which other hosts
   * reached rank 0. */
  if (status == PLAIT_OK && all[0].machine == mine->machine)
    self->exchange.reachable_address = reply.reachable_address;
  if (status == PLAIT_OK || status == PLAIT_ERR_ABORTED) return status;
  return plait_fail(
      status, "rank 0 at %s %s during start-up: %s", plait_endpoint_describe(self->endpoint).text,
      status == PLAIT_ERR_TIMEOUT ? "timed out (PLAIT_TIMEOUT)" : "was lost", plait_last_error());
}

static plait_status allgather(plait_exchange *exchange, const plait_rank_info *mine,
                              plait_rank_info *all) {
  client *self = PLAIT_CONTAINER(exchange, client, exchange);
  plait_deadline deadline = plait_deadline_start(self->settings, self->settings->timeout);
  if (self->socket < 0) {
    plait_deadline probe = plait_deadline_start(self->settings, PROBE_LIMIT);
    plait_status status = join(self, mine->rank == 0 ? &probe : &deadline, mine);
    if (status != PLAIT_OK) return explain_join(self, status, mine->rank);
    exchange->reachable_address = plait_ip_of_socket(self->socket);
  } else {
    /* If this fails because rank 0 has closed, its reply may still be there to say why. */
    (void)plait_deadline_send(&deadline, self->socket, mine, sizeof *mine);
  }
  return receive_reply(self, &deadline, mine, all);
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
  *self = (client){.exchange = {.allgather = allgather, .close = close_client},
                   .settings = settings,
                   .endpoint = endpoint,
                   .credentials = {.secret = settings->secret},
                   .socket = -1};
  *exchange = &self->exchange;
  return PLAIT_OK;
}
