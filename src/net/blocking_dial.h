/* Runs the dialler on the caller's thread, as start-up needs. */
#ifndef PLAIT_NET_BLOCKING_DIAL_H
#define PLAIT_NET_BLOCKING_DIAL_H

#include "net/deadline.h"
#include "net/dialler.h"

/* Tries all of a server's addresses at once, or its Unix socket, and gives a plain socket. It uses
 * those, the retry policy, and the handshake's credentials and ranks from `options`.
 *
 * After a failure or a timeout, the last error is what the network or the server said. A server
 * with another wire version is PLAIT_ERR_MISMATCH. */
plait_status plait_blocking_dial(plait_dial_options options, const plait_deadline *deadline,
                                 int *socket);

#endif
