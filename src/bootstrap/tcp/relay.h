/* A client of the rendezvous that holds the connections of other clients, in the server's place. */
#ifndef PLAIT_BOOTSTRAP_TCP_RELAY_H
#define PLAIT_BOOTSTRAP_TCP_RELAY_H

#include "bootstrap/tcp/protocol.h"
#include "net/deadline.h"

typedef struct plait_tcp_relay plait_tcp_relay;

/* Listens, and fills in the offer's room and listener. `server` is the connection to the server,
 * and is borrowed. It gives NULL if it cannot, since other ranks can be the relays. */
plait_tcp_relay *plait_tcp_relay_open(const plait_settings *settings, const plait_rank_info *mine,
                                      int server, plait_tcp_request *offer);

/* Accepts clients and passes on their requests, until the server's connection is readable. */
plait_status plait_tcp_relay_await_server(plait_tcp_relay *relay, const plait_deadline *deadline);

/* Ends a round: stops listening, and sends the clients the reply and, under PLAIT_OK, the infos. */
plait_status plait_tcp_relay_reply(plait_tcp_relay *relay, const plait_bootstrap_reply *reply,
                                   const plait_rank_info *all, int32_t size);

/* The first client that it has lost, or NULL. One that left for want of the server does not count.
 */
const plait_rank_info *plait_tcp_relay_lost_client(const plait_tcp_relay *relay);

/* NULL is accepted. */
void plait_tcp_relay_close(plait_tcp_relay *relay);

#endif
