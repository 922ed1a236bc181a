/* The first exchange has by then found any rank that is missing, duplicate or disagrees. */
#include "bootstrap/hand_over.h"

#include <stdlib.h>

#include "bootstrap/network.h"

typedef struct {
  plait_exchange exchange;
  const plait_settings *settings;
  plait_exchange *first, *served; /* the second is NULL until the hand-over */
  /* On rank 0, until the server takes the listeners. */
  plait_peer_table listening;
} hand_over;

/* Rank 0 listens where it would for links. If it cannot, the job stays with the first exchange. */
static bool start_listening(void *user, const plait_rank_info *all, plait_rank_info *announced) {
  hand_over *self = user;
  const plait_settings *settings = self->settings;
  *announced = all[0];
  plait_status status =
      plait_network_choose(settings, all, &self->first->reachable_address, announced);
  if (status == PLAIT_OK) status = plait_network_listen(settings, announced, &self->listening);
  if (status == PLAIT_OK) status = plait_rank_info_add_proof(announced, settings->secret);
  if (status == PLAIT_OK) return true;
  plait_log(settings->log, PLAIT_LOG_INFO, "rank 0 cannot serve the start-up: %s",
            plait_last_error());
  plait_peer_table_free(&self->listening);
  return false;
}

static plait_status open_served(hand_over *self, const plait_rank_info *mine,
                                plait_rank_info *announced) {
  if (!plait_rank_info_parse(announced, sizeof *announced, announced) || announced->rank != 0 ||
      (mine->rank == 0 && announced->address_count != self->listening.listener_count))
    return plait_fail(PLAIT_ERR_MISMATCH, "what came from rank 0 at start-up is malformed");
  plait_status status = plait_rank_info_check(mine, announced, self->settings->secret);
  if (status != PLAIT_OK) return status;
  if (!announced->address_count)
    return plait_fail(PLAIT_ERR_MISMATCH, "rank 0 has announced no address at start-up");
  if (mine->rank != 0)
    return plait_tcp_client_open_announced(self->settings, announced, &self->served);
  self->listening.listener_count = 0;
  return plait_tcp_server_open_announced(self->settings, announced, self->listening.listeners,
                                         &self->served);
}

static plait_status allgather(plait_exchange *exchange, const plait_rank_info *mine,
                              plait_rank_info *all) {
  hand_over *self = PLAIT_CONTAINER(exchange, hand_over, exchange);
  if (!self->served) {
    plait_status status = self->first->allgather(self->first, mine, all);
    self->first->hand_over = NULL;
    /* A rank's choice of addresses is the same in a job of any size. */
    exchange->reachable_address = self->first->reachable_address;
    if (status != PLAIT_OK || !self->first->handed_over) return status;
    status = open_served(self, mine, &all[0]);
    if (status != PLAIT_OK) return status;
  }
  return self->served->allgather(self->served, mine, all);
}

static void close_exchange(plait_exchange *exchange) {
  hand_over *self = PLAIT_CONTAINER(exchange, hand_over, exchange);
  if (self->served) self->served->close(self->served);
  plait_peer_table_free(&self->listening);
  self->first->close(self->first);
  free(self);
}

plait_status plait_hand_over_if_large(const plait_settings *settings, int32_t size,
                                      plait_exchange **exchange) {
  if (size <= PLAIT_MOST_RANKS_WITHOUT_HAND_OVER) return PLAIT_OK;
  hand_over *self = malloc(sizeof *self);
  if (!self) return plait_fail_memory("the rendezvous");
  *self = (hand_over){.exchange = {.allgather = allgather, .close = close_exchange},
                      .settings = settings,
                      .first = *exchange,
                      .listening.local_listener = -1};
  self->first->hand_over = start_listening;
  self->first->hand_over_user = self;
  *exchange = &self->exchange;
  return PLAIT_OK;
}
