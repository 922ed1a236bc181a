/* Moves packets over a peer's link, for the sender and the receiver alike. The link must be open.
 */
#ifndef PLAIT_P2P_PROTOCOL_H
#define PLAIT_P2P_PROTOCOL_H

#include "p2p/state.h"

/* Receives at most one packet. True if one came whole. */
bool plait_protocol_receive(plait_p2p *p2p, plait_p2p_peer *peer);
/* Sends at most one packet. */
void plait_protocol_send(plait_p2p *p2p, plait_p2p_peer *peer);

/* Whether a packet is waiting to be sent, other than one for credits alone. */
bool plait_protocol_has_packet(const plait_p2p_peer *peer);

#endif
