/* Nothing in a packet is used before it has been checked. */
#include "p2p/protocol.h"

#include "p2p/receiver.h"
#include "p2p/sender.h"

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

bool plait_protocol_has_packet(const plait_p2p_peer *peer) {
  uint32_t kind = peer->outgoing.packet.kind;
  return (kind != PLAIT_PACKET_NONE && kind != PLAIT_PACKET_CREDIT) ||
         !plait_list_is_empty(&peer->needing_cts) || plait_sender_has_packet(peer);
}

/* False if there is nothing to send. */
static bool prepare_packet(plait_p2p *p2p, plait_p2p_peer *peer) {
  plait_packet *packet = &peer->outgoing.packet;
  if (!plait_receiver_prepare_cts(peer)) plait_sender_prepare_packet(p2p, peer);
  if (packet->kind == PLAIT_PACKET_NONE) {
    if (peer->credits_due < PLAIT_CREDIT_BATCH) return false;
    peer->outgoing = (plait_outgoing){.packet.kind = PLAIT_PACKET_CREDIT};
  }
  packet->credits = peer->credits_due;
  peer->credits_due = 0;
  return true;
}

static bool send_outgoing(plait_p2p_peer *peer) {
  const plait_outgoing *outgoing = &peer->outgoing;
  return plait_traffic_send(peer->traffic, peer->link, &outgoing->packet, outgoing->data,
                            outgoing->bytes);
}

void plait_protocol_send(plait_p2p *p2p, plait_p2p_peer *peer) {
  plait_outgoing *outgoing = &peer->outgoing;
  if (outgoing->packet.kind == PLAIT_PACKET_NONE && !prepare_packet(p2p, peer)) return;
  if (!send_outgoing(peer) &&
      !(plait_packet_reserve_overflow(peer->link, outgoing->packet.kind, outgoing->bytes) &&
        send_outgoing(peer)))
    return;
  plait_p2p_request *send = outgoing->send;
  outgoing->packet.kind = PLAIT_PACKET_NONE;
  outgoing->send = NULL;
  if (send) plait_sender_data_sent(p2p, send, outgoing->packet.count);
}
