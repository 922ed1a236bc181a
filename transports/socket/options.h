/* The options of a TCP connection between ranks: no delay, and how a vanished host is noticed. */
#ifndef PLAIT_SOCKET_OPTIONS_H
#define PLAIT_SOCKET_OPTIONS_H

#include "base/clock.h"
#include "base/common.h"

/* Long enough to connect although two packets were lost. */
#define PLAIT_MIN_CONNECT_TIMEOUT (3500 * PLAIT_MILLISECOND)

/* How long a dial waits for a host that does not answer. If possible it ends before the job's
 * timeout, because its error lists the addresses that were tried, which helps the user more. */
static inline plait_time plait_socket_connect_timeout(plait_time timeout, plait_time keepalive) {
  return PLAIT_MAX(PLAIT_MIN_CONNECT_TIMEOUT, PLAIT_MIN(keepalive, timeout / 2));
}

/* As plait_socket, with the options that must be set before it binds or connects. An IPv6 socket
 * handles IPv4 too. */
int plait_socket_open(int family);

/* Sets TCP_NODELAY, and has the connection break once the peer's host has left it unanswered for
 * `keepalive`. False, with errno, on failure. */
bool plait_socket_tune(int descriptor, plait_time keepalive);

/* Breaks the connection, or the attempt to make it, when what was sent has waited for `limit`; 0
 * lifts that. The kernel counts a wait behind a full window too, so it suits only a connection
 * that carries too little to fill one. False, with errno, on failure. */
bool plait_socket_limit_wait(int descriptor, plait_time limit);

#endif
