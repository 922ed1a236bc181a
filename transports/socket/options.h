/* The options of a TCP connection between ranks: no delay, and how a vanished host is noticed. */
#ifndef PLAIT_SOCKET_OPTIONS_H
#define PLAIT_SOCKET_OPTIONS_H

#include "base/clock.h"
#include "base/common.h"

/* A connection breaks once its peer's host has left it unanswered for this long. */
#define PLAIT_SILENCE_LIMIT (20 * PLAIT_SECOND)

/* Long enough to connect although two packets were lost. */
#define PLAIT_SHORTEST_DIAL (3500 * PLAIT_MILLISECOND)

/* How long a dial waits for a host that does not answer: within the job's timeout if it can be,
 * since the list of addresses says more than a timeout does. */
static inline plait_time plait_socket_dial_patience(plait_time timeout) {
  return PLAIT_MAX(PLAIT_SHORTEST_DIAL, PLAIT_MIN(PLAIT_SILENCE_LIMIT, timeout / 2));
}

/* Sets TCP_NODELAY and keep-alives. False, with errno, on failure. */
bool plait_socket_tune(int descriptor);

/* Breaks the connection, or the attempt to make it, when what was sent has waited for `limit`; 0
 * lifts that. The kernel counts a wait behind a full window too, so it suits only a connection
 * that carries too little to fill one. False, with errno, on failure. */
bool plait_socket_limit_wait(int descriptor, plait_time limit);

#endif
