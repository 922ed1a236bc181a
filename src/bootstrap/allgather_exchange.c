/* Exchanges rank infos through another library's allgather. */
#include <stdlib.h>

#include "bootstrap/exchange.h"

typedef struct {
  plait_exchange exchange;
  const plait_settings *settings;
} allgather_exchange;

static plait_status allgather(plait_exchange *exchange, const plait_rank_info *mine,
                              plait_rank_info *all) {
  const plait_settings *settings =
      PLAIT_CONTAINER(exchange, allgather_exchange, exchange)->settings;
  return settings->allgather(settings->allgather_user, mine, all, sizeof *mine);
}

static void close_exchange(plait_exchange *exchange) {
  free(PLAIT_CONTAINER(exchange, allgather_exchange, exchange));
}

plait_status plait_allgather_exchange_open(const plait_settings *settings,
                                           plait_exchange **exchange) {
  allgather_exchange *self = malloc(sizeof *self);
  if (!self) return plait_fail_memory("the rendezvous");
  *self = (allgather_exchange){{.allgather = allgather, .close = close_exchange}, settings};
  *exchange = &self->exchange;
  return PLAIT_OK;
}
