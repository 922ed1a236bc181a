/* The sending half of the protocol in packet.h: which packet a send needs next. */
#ifndef PLAIT_P2P_SENDER_H
#define PLAIT_P2P_SENDER_H

#include "p2p/state.h"

static inline size_t plait_send_bytes(const plait_p2p_request *send) {
  return plait_dtype_bytes(send->view.dtype, send->view.count);
}

/* Whether the send would go eagerly if its turn came now. */
static inline bool plait_sender_is_eager(const plait_p2p_peer *peer,
                                         const plait_p2p_request *send) {
  size_t bytes = plait_send_bytes(send);
  return bytes <= PLAIT_EAGER_LIMIT && plait_eager_cost(bytes) <= peer->credits;
}

static inline plait_p2p_request *plait_first_send(const plait_list *sends) {
  return PLAIT_LIST_FIRST(sends, plait_p2p_request, in_peer);
}

/* Whether the next send is short, but lacks credits. */
static inline bool plait_sender_lacks_credits(const plait_p2p_peer *peer) {
  const plait_p2p_request *send = plait_first_send(&peer->unsent);
  return send && plait_send_bytes(send) <= PLAIT_EAGER_LIMIT && !plait_sender_is_eager(peer, send);
}

/* The oldest send that awaits credits, if they have come. */
static inline plait_p2p_request *plait_sender_late_eager(const plait_p2p_peer *peer) {
  plait_p2p_request *send = plait_first_send(&peer->awaiting_credits);
  return send && plait_sender_is_eager(peer, send) ? send : NULL;
}

/* Whether some send has a packet to send. */
static inline bool plait_sender_has_packet(const plait_p2p_peer *peer) {
  return !plait_list_is_empty(&peer->unsent) || !plait_list_is_empty(&peer->sending) ||
         plait_sender_late_eager(peer);
}

/* Puts an EAGER packet for a send that is in no list in `peer->outgoing`. False if it must be
 * packed, and the link has no room for that. */
bool plait_sender_prepare_eager(plait_p2p_peer *peer, plait_p2p_request *send);
/* Puts the next packet in `peer->outgoing`, if there is one and the link has room to pack it. */
void plait_sender_prepare_packet(plait_p2p *p2p, plait_p2p_peer *peer);
/* The link has taken `count` more elements, which may complete the send. */
void plait_sender_data_sent(plait_p2p *p2p, plait_p2p_request *send, uint64_t count);

/* These give false if the peer has broken the protocol. */
bool plait_sender_receive_credits(plait_p2p_peer *peer, uint64_t credits);
bool plait_sender_receive_cts(plait_p2p *p2p, plait_p2p_peer *peer, uint64_t id);

#endif
