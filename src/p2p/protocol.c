/* Packets to and from one peer. Nothing in them is used before it is checked. */
#include "p2p/protocol.h"

_Static_assert(sizeof(plait_packet) == PLAIT_HEADER_BYTES, "a packet fills a header");

enum { PIECE_BYTES = 128 * 1024 };

/* A multiple of 8 elements, so that every piece starts on a byte. */
static uint64_t next_piece(const plait_request *request) {
  uint64_t whole = (uint64_t)PIECE_BYTES / plait_dtype_bits(request->views->dtype) * 8;
  return PLAIT_MIN(whole, request->views->count - request->postal.done);
}

static void *span_of(const plait_request *request, uint64_t count) {
  return count > 0 ? plait_view_span(request->views, request->postal.done, count) : NULL;
}

static void refuse(plait_mailbox *mailbox, const plait_correspondent *peer) {
  plait_monitor_fail(mailbox->monitor, PLAIT_ERR_PEER_LOST, "%s sent a packet that makes no sense",
                     plait_monitor_name(mailbox->monitor, peer->rank).text);
}

/* ---- As the sender ---- */

static bool travels_at_once(const plait_correspondent *peer, const plait_request *send) {
  uint64_t bytes = plait_dtype_bytes(send->views->dtype, send->views->count);
  return bytes <= PLAIT_EAGER_LIMIT && bytes + PLAIT_POSTAGE <= peer->credit;
}

plait_packet plait_post_announce(plait_mailbox *mailbox, plait_correspondent *peer,
                                 plait_request *send) {
  plait_packet packet = {.kind = PLAIT_PACKET_MESSAGE,
                         .tag = send->postal.tag,
                         .count = send->views->count,
                         .dtype = send->views->dtype};
  if (travels_at_once(peer, send)) {
    peer->credit -= plait_packet_cost(&packet);
  } else {
    packet.kind = PLAIT_PACKET_OFFER;
    packet.id = send->postal.id = ++mailbox->offers;
  }
  return packet;
}

/* New messages go before pieces, so that a long one delays no other tag. */
static void pack_outward(plait_mailbox *mailbox, plait_correspondent *peer, plait_link *link) {
  bool announces = peer->unsent.first != NULL;
  plait_requests *queue = announces ? &peer->unsent : &peer->sending;
  plait_request *send = queue->first;
  if (!send) return;
  uint64_t count = !announces                    ? next_piece(send)
                   : travels_at_once(peer, send) ? send->views->count
                                                 : 0;
  size_t bytes = plait_dtype_bytes(send->views->dtype, count);
  void *data = span_of(send, count);
  if (!data && count > 0) {
    data = link->transport->reserve(link, bytes);
    if (!data) return;
    plait_view_read(send->views, send->postal.done, count, data, 0);
  }
  plait_packet packet = announces ? plait_post_announce(mailbox, peer, send)
                                  : (plait_packet){.kind = PLAIT_PACKET_PIECE, .count = count};
  peer->outward = (plait_parcel){packet, data, bytes, queue};
}

static void send_outward(plait_mailbox *mailbox, plait_correspondent *peer, plait_link *link) {
  plait_parcel *parcel = &peer->outward;
  if (!parcel->packet.kind) pack_outward(mailbox, peer, link);
  if (!parcel->packet.kind ||
      !plait_traffic_send(&mailbox->traffic, link, &parcel->packet, parcel->data, parcel->bytes))
    return;
  plait_request *send = parcel->queue->first;
  if (parcel->packet.kind == PLAIT_PACKET_OFFER)
    plait_requests_push(&peer->offered, plait_requests_take(parcel->queue, NULL));
  else if ((send->postal.done += parcel->packet.count) == send->views->count)
    plait_mailbox_finish(mailbox, plait_requests_take(parcel->queue, NULL));
  parcel->packet.kind = 0;
}

static bool take_answer(plait_correspondent *peer, const plait_packet *packet) {
  if (packet->credit > PLAIT_ALLOWANCE - peer->credit) return false;
  peer->credit += packet->credit;
  if (packet->kind != PLAIT_PACKET_ASK) return packet->kind == PLAIT_PACKET_CREDIT;
  plait_request *previous = NULL, *send = peer->offered.first;
  for (; send && send->postal.id != packet->id; send = send->next) previous = send;
  if (send) plait_requests_push(&peer->sending, plait_requests_take(&peer->offered, previous));
  return send != NULL;
}

static void read_answer(plait_mailbox *mailbox, plait_correspondent *peer, plait_link *link) {
  plait_message message;
  if (!plait_traffic_receive(&mailbox->traffic, link, 0, NULL, &message)) return;
  plait_packet packet;
  memcpy(&packet, message.header, sizeof packet);
  if (message.bytes == 0 && take_answer(peer, &packet))
    plait_traffic_release(&mailbox->traffic, link, 0);
  else
    refuse(mailbox, peer);
}

/* ---- As the receiver ---- */

void plait_post_answer(plait_mailbox *mailbox, plait_correspondent *peer) {
  plait_link *link = plait_ports_link(mailbox->ports, PLAIT_PORT_INBOUND, peer->rank);
  plait_parcel *parcel = &peer->backward;
  if (!link) return;
  if (!parcel->packet.kind) {
    plait_request *asking = plait_requests_take(&peer->asking, NULL);
    if (!asking && peer->owed < PLAIT_ALLOWANCE / 4) return;
    parcel->packet = (plait_packet){.kind = asking ? PLAIT_PACKET_ASK : PLAIT_PACKET_CREDIT,
                                    .id = asking ? asking->postal.id : 0,
                                    .credit = peer->owed};
    peer->owed = 0;
    if (asking) plait_requests_push(&peer->receiving, asking);
  }
  if (plait_traffic_send(&mailbox->traffic, link, &parcel->packet, parcel->data, parcel->bytes))
    parcel->packet.kind = 0;
}

static bool is_sound(const plait_correspondent *peer, const plait_packet *packet, size_t bytes) {
  const plait_request *receive = peer->receiving.first;
  switch (packet->kind) {
    case PLAIT_PACKET_MESSAGE:
      return packet->count <= 8 * PLAIT_EAGER_LIMIT &&
             plait_packet_cost(packet) == bytes + PLAIT_POSTAGE &&
             peer->stored + plait_packet_cost(packet) <= PLAIT_ALLOWANCE;
    case PLAIT_PACKET_OFFER:
      return bytes == 0;
    case PLAIT_PACKET_PIECE:
      return receive && packet->count == next_piece(receive) &&
             bytes == plait_dtype_bytes(receive->views->dtype, packet->count);
    default:
      return false;
  }
}

static void read_inward(plait_mailbox *mailbox, plait_correspondent *peer, plait_link *link) {
  plait_message message;
  if (!plait_traffic_receive(&mailbox->traffic, link, 0, NULL, &message)) return;
  plait_packet packet;
  memcpy(&packet, message.header, sizeof packet);
  size_t bytes = message.bytes;
  if (!is_sound(peer, &packet, bytes)) {
    refuse(mailbox, peer);
    return;
  }
  plait_request *receive = packet.kind == PLAIT_PACKET_PIECE ? peer->receiving.first : NULL;
  void *into = receive ? span_of(receive, packet.count) : NULL;
  if (!message.data &&
      (!plait_traffic_receive(&mailbox->traffic, link, bytes, into, &message) || !message.data))
    return;
  if (!receive)
    plait_mailbox_arrive(mailbox, peer, &packet, message.data);
  else if (message.data != into && packet.count > 0)
    plait_view_write(receive->views, receive->postal.done, packet.count, message.data, 0);
  plait_traffic_release(&mailbox->traffic, link, bytes);
  if (receive && (receive->postal.done += packet.count) == receive->views->count)
    plait_mailbox_finish(mailbox, plait_requests_take(&peer->receiving, NULL));
}

/* ---- Both ---- */

static bool has_sends(const plait_correspondent *peer) {
  return peer->unsent.first || peer->offered.first || peer->sending.first;
}

void plait_post_exchange(plait_mailbox *mailbox, plait_correspondent *peer) {
  plait_link *link =
      has_sends(peer) ? plait_ports_link(mailbox->ports, PLAIT_PORT_OUTBOUND, peer->rank) : NULL;
  if (link) {
    if (peer->offered.first || peer->credit < PLAIT_ALLOWANCE / 2) read_answer(mailbox, peer, link);
    send_outward(mailbox, peer, link);
  }
  /* With nothing left to do, what comes in is better left in the link than copied aside. */
  link = plait_ports_link(mailbox->ports, PLAIT_PORT_INBOUND, peer->rank);
  if (link && mailbox->monitor->transfers_pending > 0) {
    read_inward(mailbox, peer, link);
    plait_post_answer(mailbox, peer);
  }
}

void plait_post_list_waits(plait_mailbox *mailbox, plait_correspondent *peer, plait_waits *waits) {
  if (has_sends(peer)) {
    plait_wait_entry *out = plait_waits_add(waits, mailbox->ports, PLAIT_PORT_OUTBOUND, peer->rank);
    out->needed = out->events = (short)((peer->offered.first ? POLLIN : 0) |
                                        (peer->unsent.first || peer->sending.first ? POLLOUT : 0));
  }
  plait_wait_entry *in = plait_waits_add(waits, mailbox->ports, PLAIT_PORT_INBOUND, peer->rank);
  in->events = (short)(POLLIN | (peer->backward.packet.kind ? POLLOUT : 0));
  in->needed = peer->posted > 0 || peer->asking.first || peer->receiving.first ? POLLIN : 0;
}
