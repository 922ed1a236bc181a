/* Moves a large job from a store or a launcher to a rendezvous that rank 0 serves. The store then
 * carries one rank info from each rank and one to each, and not the infos of all ranks to each. */
#ifndef PLAIT_BOOTSTRAP_HAND_OVER_H
#define PLAIT_BOOTSTRAP_HAND_OVER_H

#include "bootstrap/exchange.h"

enum { PLAIT_MOST_RANKS_WITHOUT_HAND_OVER = 256 };

/* In a large job, replaces `*exchange` by one that owns it, and that hands over if it can. */
plait_status plait_hand_over_if_large(const plait_settings *settings, int32_t size,
                                      plait_exchange **exchange);

#endif
