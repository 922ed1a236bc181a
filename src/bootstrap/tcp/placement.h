/* The server's side of placing the clients of a large job: which it keeps as relays, and to which
 * relay it sends each of the others. protocol.h has the steps. */
#ifndef PLAIT_BOOTSTRAP_TCP_PLACEMENT_H
#define PLAIT_BOOTSTRAP_TCP_PLACEMENT_H

#include "bootstrap/tcp/clients.h"

/* These two are false if the client is not at that stage, or cannot be answered. */
bool plait_tcp_place(plait_tcp_client *client, const plait_tcp_request *offer, int fan_out);
bool plait_tcp_keep(plait_tcp_client *client);

/* A relay has passed on this info. If its owner was moving, the server lets go of it. */
void plait_tcp_release(plait_tcp_clients *clients, const plait_rank_info *info);
/* Before a client is closed, since others may be moving to it. */
void plait_tcp_forget_relay(const plait_tcp_client *relay);

/* How many clients have yet to be placed, or to move. */
int plait_tcp_count_unsettled(const plait_tcp_clients *clients);

#endif
