/* Moves packets over a peer's link, for the sender and the receiver alike. The link must be open.
 */
#ifndef PLAIT_P2P_PROTOCOL_H
#define PLAIT_P2P_PROTOCOL_H

#include "p2p/sender.h"

/* Receives at most one packet. True if one came whole. */
bool plait_protocol_receive(plait_p2p *p2p, plait_p2p_peer *peer);
/* For a new send, before it is made pending. True if it has been sent whole, so that it never is.
 * Otherwise `peer->outgoing` may have it. */
bool plait_protocol_send_at_once(plait_p2p_peer *peer, plait_p2p_request *send);
/* Sends at most one packet. */
void plait_protocol_send(plait_p2p *p2p, plait_p2p_peer *peer);

/* Whether a packet is waiting to be sent, other than one for credits alone. */
static inline bool plait_protocol_has_packet(const plait_p2p_peer *peer) {
  uint32_t kind = peer->outgoing.packet.kind;
  return (kind != PLAIT_PACKET_NONE && kind != PLAIT_PACKET_CREDIT) ||
         !plait_list_is_empty(&peer->needing_cts) || plait_sender_has_packet(peer);
}

/* Whether plait_protocol_send has anything to do. */
static inline bool plait_protocol_wants_to_send(const plait_p2p_peer *peer) {
  return peer->outgoing.packet.kind != PLAIT_PACKET_NONE || plait_protocol_has_packet(peer) ||
         peer->credits_due >= PLAIT_CREDIT_BATCH;
}

#endif
