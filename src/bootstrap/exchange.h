/* A way for the ranks of a starting job to swap cards. */
#ifndef PLAIT_BOOTSTRAP_EXCHANGE_H
#define PLAIT_BOOTSTRAP_EXCHANGE_H

#include "bootstrap/card.h"
#include "bootstrap/endpoint.h"

typedef struct plait_exchange plait_exchange;
struct plait_exchange {
  /* Collective, and called again only after it succeeded. Fills `all` with what came as every
   * rank's card, which the caller must still check. */
  plait_status (*swap)(plait_exchange *self, const plait_card *mine, plait_card *all);
  /* Frees it, and may change the last error. */
  void (*close)(plait_exchange *self);
  /* After a swap: this rank's own address on its way to the rendezvous, or zeros. */
  plait_address reached;
};

/* All borrow their arguments until they are closed. */

/* Rank 0 serves the endpoint, and the others are its clients. So is a rank 0 that finds the port
 * taken: it can only fail, but tells a first rank 0 that there is a second. */
plait_status plait_tcp_server_open(const plait_settings *settings, const plait_endpoint *endpoint,
                                   plait_exchange **exchange);
plait_status plait_tcp_client_open(const plait_settings *settings, const plait_endpoint *endpoint,
                                   plait_exchange **exchange);
/* Through the settings' `allgather`. */
plait_status plait_collective_exchange_open(const plait_settings *settings,
                                            plait_exchange **exchange);
/* Through the launcher. PMIx is PLAIT_ERR_UNSUPPORTED where its library is missing. */
plait_status plait_pmi_exchange_open(const plait_settings *settings, plait_exchange **exchange);
plait_status plait_pmix_exchange_open(const plait_settings *settings, plait_exchange **exchange);

#endif
