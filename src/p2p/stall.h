/* What pending sends and receives wait for, and when they have waited too long.
 *
 * Requests with the communicator's timeout share it: it restarts whenever any message moves, and
 * the watchdog keeps it. A timeout of a request's own restarts only when that request moves, so it
 * is kept here, and can run out while other messages flow. */
#ifndef PLAIT_P2P_STALL_H
#define PLAIT_P2P_STALL_H

#include "p2p/state.h"

void plait_p2p_list_waits(plait_p2p *p2p, plait_wait_list *waits);
/* Fails the communicator if a request's own timeout has run out. */
void plait_p2p_check_own_timeouts(plait_p2p *p2p);

#endif
