/* Nothing in a packet is used before it has been checked. */
#include "p2p/protocol.h"

#include "p2p/receiver.h"

static bool is_for_sender(const plait_packet *packet) {
  return packet->kind == PLAIT_PACKET_CTS || packet->kind == PLAIT_PACKET_CREDIT;
}

bool plait_protocol_receive(plait_p2p *p2p, plait_p2p_peer *peer) {
  plait_message message;
  /* A fragment should go straight to its tensor, so nothing is read ahead while some are due. */
  size_t unknown = peer->incoming > 0 ? 0 : PLAIT_READ_AHEAD;
  if (!plait_traffic_receive(peer->traffic, peer->link, unknown, NULL, &message)) return false;
  plait_packet packet;
  memcpy(&packet, message.header, sizeof packet);
  size_t bytes = message.bytes;
  void *into = NULL;
  bool valid = is_for_sender(&packet)
                   ? bytes == 0
                   : plait_receiver_check_packet(p2p, peer, &packet, bytes, &into);
  if (valid && !message.data &&
      !(plait_traffic_receive(peer->traffic, peer->link, bytes, into, &message) && message.data))
    return false;
  if (!valid || !plait_sender_receive_credits(peer, packet.credits) ||
      (packet.kind == PLAIT_PACKET_CTS && !plait_sender_receive_cts(p2p, peer, packet.id))) {
    plait_p2p_reject_packet(p2p, peer);
    return false;
  }
  if (!is_for_sender(&packet)) plait_receiver_take_packet(p2p, peer, &packet, message.data, bytes);
  plait_traffic_release(peer->traffic, peer->link, bytes);
  return true;
}

static void add_credits(plait_p2p_peer *peer) {
  peer->outgoing.packet.credits = peer->credits_due;
  peer->credits_due = 0;
}

/* False if there is nothing to send. */
static bool prepare_packet(plait_p2p *p2p, plait_p2p_peer *peer) {
  if (!plait_receiver_prepare_cts(peer)) plait_sender_prepare_packet(p2p, peer);
  if (peer->outgoing.packet.kind == PLAIT_PACKET_NONE) {
    if (peer->credits_due < PLAIT_CREDIT_BATCH) return false;
    peer->outgoing = (plait_outgoing){.packet.kind = PLAIT_PACKET_CREDIT};
  }
  add_credits(peer);
  return true;
}

/* True once the link has taken the packet. */
static inline bool send_outgoing(plait_p2p_peer *peer) {
  plait_outgoing *out = &peer->outgoing;
  if (!plait_traffic_send(peer->traffic, peer->link, &out->packet, out->data, out->bytes) &&
      !(plait_packet_reserve_overflow(peer->link, out->packet.kind, out->bytes) &&
        plait_traffic_send(peer->traffic, peer->link, &out->packet, out->data, out->bytes)))
    return false;
  out->packet.kind = PLAIT_PACKET_NONE;
  out->send = NULL;
  return true;
}

bool plait_protocol_send_at_once(plait_p2p_peer *peer, plait_p2p_request *send) {
  if (peer->outgoing.packet.kind != PLAIT_PACKET_NONE || !plait_list_is_empty(&peer->unsent) ||
      !plait_list_is_empty(&peer->awaiting_credits) || !plait_sender_is_eager(peer, send) ||
      !plait_sender_prepare_eager(peer, send))
    return false;
  add_credits(peer);
  return send_outgoing(peer);
}

void plait_protocol_send(plait_p2p *p2p, plait_p2p_peer *peer) {
  if (peer->outgoing.packet.kind == PLAIT_PACKET_NONE && !prepare_packet(p2p, peer)) return;
  plait_p2p_request *send = peer->outgoing.send;
  if (send_outgoing(peer) && send) plait_sender_data_sent(p2p, send, peer->outgoing.packet.count);
}
