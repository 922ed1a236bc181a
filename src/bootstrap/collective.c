/* Swaps cards through another library's allgather. */
#include <stdlib.h>

#include "bootstrap/exchange.h"

typedef struct {
  plait_exchange exchange;
  const plait_settings *settings;
} collective;

static plait_status swap(plait_exchange *exchange, const plait_card *mine, plait_card *all) {
  const plait_settings *settings = PLAIT_CONTAINER(exchange, collective, exchange)->settings;
  return settings->allgather(settings->allgather_user, mine, all, sizeof *mine);
}

static void close_exchange(plait_exchange *exchange) {
  free(PLAIT_CONTAINER(exchange, collective, exchange));
}

plait_status plait_collective_exchange_open(const plait_settings *settings,
                                            plait_exchange **exchange) {
  collective *self = malloc(sizeof *self);
  if (!self) return plait_fail_memory("the rendezvous");
  *self = (collective){{.swap = swap, .close = close_exchange}, settings};
  *exchange = &self->exchange;
  return PLAIT_OK;
}
