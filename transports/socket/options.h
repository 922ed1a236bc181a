/* The options of a TCP connection between ranks: no delay, and how a vanished host is noticed. */
#ifndef PLAIT_SOCKET_OPTIONS_H
#define PLAIT_SOCKET_OPTIONS_H

#include "base/clock.h"
#include "base/common.h"

/* A connection breaks once its peer's host has left it unanswered for this long. */
#define PLAIT_SILENCE_LIMIT (20 * PLAIT_SECOND)

/* Sets TCP_NODELAY and keep-alives. False, with errno, on failure. */
bool plait_socket_tune(int descriptor);

/* Breaks the connection, or the attempt to make it, when what was sent has waited for `limit`; 0
 * lifts that. The kernel counts a wait behind a full window too, so it suits only a connection
 * that carries too little to fill one. False, with errno, on failure. */
bool plait_socket_limit_wait(int descriptor, plait_time limit);

#endif
