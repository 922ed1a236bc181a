/* The sending half of the protocol in packet.h: which packet a send needs next. */
#ifndef PLAIT_P2P_SENDER_H
#define PLAIT_P2P_SENDER_H

#include "p2p/state.h"

/* Whether the send would go eagerly if its turn came now. */
static inline bool plait_sender_is_eager(const plait_p2p_peer *peer,
                                         const plait_p2p_request *send) {
  uint64_t bytes = plait_dtype_bytes(send->view.dtype, send->view.count);
  return bytes <= PLAIT_EAGER_LIMIT && plait_eager_cost(bytes) <= peer->credits;
}

/* Whether the next send is short, but lacks credits. */
bool plait_sender_lacks_credits(const plait_p2p_peer *peer);
/* Whether some send has a packet to send. */
bool plait_sender_has_packet(const plait_p2p_peer *peer);
/* Puts the next packet in `peer->outgoing`, if there is one and the link has room to pack it. */
void plait_sender_prepare_packet(plait_p2p *p2p, plait_p2p_peer *peer);
/* The link has taken `count` more elements, which may complete the send. */
void plait_sender_data_sent(plait_p2p *p2p, plait_p2p_request *send, uint64_t count);

/* These give false if the peer has broken the protocol. */
bool plait_sender_receive_credits(plait_p2p_peer *peer, uint64_t credits);
bool plait_sender_receive_cts(plait_p2p *p2p, plait_p2p_peer *peer, uint64_t id);

#endif
