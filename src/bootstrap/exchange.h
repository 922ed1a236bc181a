/* An exchange is one way for the ranks of a starting job to allgather their rank infos. */
#ifndef PLAIT_BOOTSTRAP_EXCHANGE_H
#define PLAIT_BOOTSTRAP_EXCHANGE_H

#include "bootstrap/endpoint.h"
#include "bootstrap/rank_info.h"

typedef struct plait_exchange plait_exchange;
struct plait_exchange {
  /* Collective, and called again only after it succeeded. It fills `all` with the info of every
   * rank as it was received, so the caller must still check it. */
  plait_status (*allgather)(plait_exchange *self, const plait_rank_info *mine,
                            plait_rank_info *all);
  /* Frees it, and may change the last error. */
  void (*close)(plait_exchange *self);
  /* After an allgather: this rank's own address on its way to the rendezvous, or zeros. */
  plait_address reachable_address;

  /* A store or a launcher is too slow to give every rank of a large job the infos of all. So while
   * `hand_over` is set, an allgather may gather on rank 0 alone, and pass what it has checked to
   * this function. If that is true, it has written rank 0's info with the addresses at which it
   * serves a rendezvous. The allgather then gives every rank only that, in `all[0]`, and sets
   * `handed_over`. */
  bool (*hand_over)(void *user, const plait_rank_info *all, plait_rank_info *announced);
  void *hand_over_user;
  bool handed_over;
};

/* All borrow their arguments until they are closed. */

/* A rendezvous that one of the ranks serves. */
typedef struct {
  plait_endpoint *endpoint;
  /* The server is rank 0, unless all that the ranks know is a host on which some of them run. It is
   * then the first task on that host, whatever its rank. */
  bool served_by_first_task;
  bool is_server; /* this process */
} plait_tcp_rendezvous;

static inline const char *plait_tcp_server_name(const plait_tcp_rendezvous *rendezvous) {
  return rendezvous->served_by_first_task ? "the first host's first task" : "rank 0";
}

/* A server that finds the port taken becomes a client too. If another rank 0 has the port, both
 * then report the duplicate. A heterogeneous step can rightly have two first tasks on one host. */
plait_status plait_tcp_server_open(const plait_settings *settings, plait_tcp_rendezvous rendezvous,
                                   plait_exchange **exchange);
plait_status plait_tcp_client_open(const plait_settings *settings, plait_tcp_rendezvous rendezvous,
                                   plait_exchange **exchange);
/* The same, after a hand-over. The server takes a listener for each of the announced addresses,
 * also on failure. */
plait_status plait_tcp_server_open_announced(const plait_settings *settings,
                                             const plait_rank_info *announced, const int *listeners,
                                             plait_exchange **exchange);
plait_status plait_tcp_client_open_announced(const plait_settings *settings,
                                             const plait_rank_info *announced,
                                             plait_exchange **exchange);
/* Through the settings' `allgather`. */
plait_status plait_allgather_exchange_open(const plait_settings *settings,
                                           plait_exchange **exchange);

#endif
