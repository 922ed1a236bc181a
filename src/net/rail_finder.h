/* Finds further rails for the TCP links that this rank has dialled, while the links are in use.
 *
 * A path is one address of another host. It is a rail if this host's route to it leaves by an
 * interface that no other rail of the link has, and from an address that this rank listens on, and
 * if a probe gets through. A process probes each path once. Then it dials the path for every link
 * to that host, and the connection manager hands the connection to its user as it does any other.
 *
 * Nothing here can fail a job: whatever goes wrong leaves a link with fewer rails. It all runs on
 * the thread of the loop. */
#ifndef PLAIT_NET_RAIL_FINDER_H
#define PLAIT_NET_RAIL_FINDER_H

#include "net/connection_manager.h"

typedef struct plait_rail_finder plait_rail_finder;

/* Borrows the manager and the peer table until it is closed. */
plait_status plait_rail_finder_open(uv_loop_t *loop, plait_connection_manager *manager,
                                    const plait_peer_table *peers, plait_log_level log,
                                    plait_rail_finder **finder);
void plait_rail_finder_close(plait_rail_finder *finder);

/* The index of the peer's address on which a new link had best start, or -1 if none is known. */
int plait_rail_finder_fastest(const plait_rail_finder *finder, int32_t peer);

/* For the connection with which a link has just been opened, which it only looks at. */
void plait_rail_finder_add_link(plait_rail_finder *finder, const plait_connection *first);
/* Dials no more rails for a communicator. */
void plait_rail_finder_cancel(plait_rail_finder *finder, uint64_t comm);

/* The manager's callbacks: the first for a probe, whose stream it takes, and the second for a probe
 * or a further rail. */
void plait_rail_finder_connected(plait_rail_finder *finder, const plait_connection *connection);
void plait_rail_finder_unreachable(plait_rail_finder *finder, int32_t peer, plait_connection_id id,
                                   const char *message);

/* Whether a further rail may keep this new descriptor. Rails stay within the first quarter of the
 * process's limit, so that they leave room for the connections that a job cannot do without. */
bool plait_rail_finder_can_spare(int descriptor);

#endif
