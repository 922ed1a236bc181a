/* A socket that the dialler or the acceptor has not yet handed to its user. */
#ifndef PLAIT_NET_PENDING_CONNECTION_H
#define PLAIT_NET_PENDING_CONNECTION_H

#include "net/poller.h"
#include "socket/handshake.h"

typedef struct {
  plait_watch *watch;        /* NULL unless the connection is open */
  plait_handshake handshake; /* owns the socket */
} plait_pending_connection;

/* Takes a handshake that has not had its first step, sets its socket's options, and watches the
 * socket. On failure it closes the socket. */
plait_status plait_pending_connection_open(plait_pending_connection *pending, plait_poller *poller,
                                           const plait_handshake *handshake, plait_time keepalive,
                                           void (*ready)(void *user), void *user);

/* Steps the handshake. If that has to read or write, the callback runs once it can. */
plait_handshake_result plait_pending_connection_step(plait_pending_connection *pending);

/* Stops watching, and gives the handshake, with its socket, to the caller. */
plait_handshake plait_pending_connection_release(plait_pending_connection *pending);

/* It does nothing to a connection that is not open. */
void plait_pending_connection_close(plait_pending_connection *pending);

#endif
