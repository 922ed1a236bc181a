/* A rank's side of the rendezvous that another rank serves. */
#include <stdlib.h>

#include "base/descriptor.h"
#include "bootstrap/exchange.h"
#include "bootstrap/gather_state.h"

/* How long a server that found its port taken waits to learn whether another of this job has it.
 * For a first task that is no mistake, so it is more patient. */
#define PROBE_LIMIT (500 * PLAIT_MILLISECOND)
#define FIRST_TASK_PROBE_LIMIT (3 * PLAIT_SECOND)

typedef struct {
  plait_exchange exchange;
  const plait_settings *settings;
  plait_tcp_rendezvous rendezvous;
  plait_credentials credentials;
  int socket;
} client;

/* Connects and sends the first rank info, and starts again if the server drops the connection
 * before it has acknowledged that. */
static plait_status join(client *self, plait_deadline *deadline, const plait_rank_info *mine) {
  /* In the handshake the server calls itself rank 0, whatever its rank. */
  plait_dial_options options = {
      .credentials = &self->credentials, .self.rank = mine->rank, .peer = 0};
  for (;;) {
    plait_status status =
        plait_endpoint_dial(self->rendezvous.endpoint, options, deadline, &self->socket);
    if (status != PLAIT_OK) return status;
    char acknowledgement;
    status = plait_deadline_send(deadline, self->socket, mine, sizeof *mine);
    if (status == PLAIT_OK)
      status = plait_deadline_receive(deadline, self->socket, &acknowledgement, 1);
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
  if (status == PLAIT_ERR_TIMEOUT)
    return plait_fail(status, "start-up timed out (PLAIT_TIMEOUT): %s never came to %s (%s): %s",
                      server, plait_endpoint_describe(endpoint).text, endpoint->host_setting,
                      plait_last_error());
  return plait_fail(status, "cannot join %s at %s (%s): %s", server,
                    plait_endpoint_describe(endpoint).text, endpoint->port_setting,
                    plait_last_error());
}

/* Tells the server, which alone knows who is missing. If that fails, reading its answer says why.
 */
static void give_up(client *self, const plait_deadline *deadline, const plait_rank_info *mine,
                    plait_status why) {
  plait_rank_info last = *mine;
  last.failure = why;
  if (plait_rank_info_add_proof(&last, self->settings->secret) == PLAIT_OK)
    (void)plait_deadline_send(deadline, self->socket, &last, sizeof last);
}

static bool shares_machine_with_server(const client *self, const plait_rank_info *mine,
                                       const plait_rank_info *all) {
  if (!self->rendezvous.served_by_first_task) return all[0].machine == mine->machine;
  plait_address own = plait_ip_of_socket(self->socket);
  return plait_ip_is_loopback(&own) || plait_endpoint_has_address(self->rendezvous.endpoint, &own);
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
  /* A rank on the server's machine has connected locally, so it takes the address by which other
   * hosts reached the server. */
  if (status == PLAIT_OK && shares_machine_with_server(self, mine, all))
    self->exchange.reachable_address = reply.reachable_address;
  if (status == PLAIT_OK || status == PLAIT_ERR_ABORTED) return status;
  return plait_fail(
      status, "%s at %s %s during start-up: %s", plait_tcp_server_name(&self->rendezvous),
      plait_endpoint_describe(self->rendezvous.endpoint).text,
      status == PLAIT_ERR_TIMEOUT ? "timed out (PLAIT_TIMEOUT)" : "was lost", plait_last_error());
}

static plait_status allgather(plait_exchange *exchange, const plait_rank_info *mine,
                              plait_rank_info *all) {
  client *self = PLAIT_CONTAINER(exchange, client, exchange);
  plait_deadline deadline = plait_deadline_start(self->settings, self->settings->timeout);
  if (self->socket < 0) {
    plait_deadline probe = plait_deadline_start(
        self->settings,
        self->rendezvous.served_by_first_task ? FIRST_TASK_PROBE_LIMIT : PROBE_LIMIT);
    plait_status status = join(self, self->rendezvous.is_server ? &probe : &deadline, mine);
    if (status != PLAIT_OK) return explain_join(self, status);
    exchange->reachable_address = plait_ip_of_socket(self->socket);
  } else {
    /* If this fails because the server has closed, its reply may still be there to say why. */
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

plait_status plait_tcp_client_open(const plait_settings *settings, plait_tcp_rendezvous rendezvous,
                                   plait_exchange **exchange) {
  client *self = malloc(sizeof *self);
  if (!self) return plait_fail_memory("the rendezvous");
  *self = (client){.exchange = {.allgather = allgather, .close = close_client},
                   .settings = settings,
                   .rendezvous = rendezvous,
                   .credentials = {.secret = settings->secret},
                   .socket = -1};
  *exchange = &self->exchange;
  return PLAIT_OK;
}
