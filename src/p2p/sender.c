/* A send is in its peer's `unsent` list until its first packet is made. If that is an RTS, it is
 * then in the `awaiting_cts` table, and a short one in `awaiting_credits` too. After the CTS it is
 * in `sending`, until its last fragment is made. */
#include "p2p/sender.h"

/* Fills in `peer->outgoing` with the send's next `count` elements. False if they must be packed,
 * and the link has no room for that. */
static inline bool prepare_data(plait_p2p_peer *peer, plait_p2p_request *send,
                                plait_packet_kind kind, uint64_t count) {
  const plait_view *view = &send->view;
  size_t bytes = plait_dtype_bytes(view->dtype, count);
  void *data = count > 0 ? plait_view_span(view, send->transferred, count) : NULL;
  if (!data && count > 0) {
    data = peer->link->transport->reserve(peer->link, bytes);
    if (!data) data = plait_packet_reserve_overflow(peer->link, kind, bytes);
    if (!data) return false;
    plait_view_read(view, send->transferred, count, data, 0);
  }
  peer->outgoing = (plait_outgoing){{.kind = kind,
                                     .tag = send->call.tag,
                                     .count = count,
                                     .dtype = view->dtype,
                                     .id = send->number},
                                    data,
                                    bytes,
                                    send};
  return true;
}

static inline bool prepare_whole(plait_p2p_peer *peer, plait_p2p_request *send,
                                 plait_packet_kind kind) {
  PLAIT_ASSERT(plait_sender_is_eager(peer, send) && send->transferred == 0);
  if (!prepare_data(peer, send, kind, send->view.count)) return false;
  peer->credits -= plait_eager_cost(peer->outgoing.bytes);
  return true;
}

bool plait_sender_prepare_eager(plait_p2p_peer *peer, plait_p2p_request *send) {
  send->number = send->transferred = 0;
  return prepare_whole(peer, send, PLAIT_PACKET_EAGER);
}

static void prepare_late_eager(plait_p2p *p2p, plait_p2p_peer *peer, plait_p2p_request *send) {
  if (!prepare_whole(peer, send, PLAIT_PACKET_LATE_EAGER)) return;
  plait_list_remove(&send->in_peer);
  plait_queue_table_remove(&p2p->awaiting_cts, &send->in_table);
}

static void prepare_rts(plait_p2p *p2p, plait_p2p_peer *peer, plait_p2p_request *send) {
  send->number = ++peer->last_id;
  peer->outgoing = (plait_outgoing){.packet = {.kind = PLAIT_PACKET_RTS,
                                               .tag = send->call.tag,
                                               .count = send->view.count,
                                               .dtype = send->view.dtype,
                                               .id = send->number}};
  plait_list_remove(&send->in_peer);
  if (plait_send_bytes(send) <= PLAIT_EAGER_LIMIT)
    plait_list_append(&peer->awaiting_credits, &send->in_peer);
  plait_queue_table_push(&p2p->awaiting_cts, plait_p2p_id_key(peer, send->number), &send->in_table);
}

/* A multiple of 8 elements, so that every fragment starts on a byte. */
static void prepare_fragment(plait_p2p_peer *peer, plait_p2p_request *send) {
  uint64_t bytes = peer->link->fragment_bytes ? peer->link->fragment_bytes : PLAIT_MESSAGE_MAX;
  uint64_t most = PLAIT_MAX(bytes / plait_dtype_bits(send->view.dtype), 1) * 8;
  uint64_t left = send->view.count - send->transferred;
  if (prepare_data(peer, send, PLAIT_PACKET_DATA, PLAIT_MIN(most, left)) && left <= most)
    plait_list_remove(&send->in_peer);
}

/* New messages go before fragments, so that a long message delays no other. Credits go to sends in
 * their order, or a later send could take those that an earlier one was promised. */
void plait_sender_prepare_packet(plait_p2p *p2p, plait_p2p_peer *peer) {
  PLAIT_ASSERT(peer->outgoing.packet.kind == PLAIT_PACKET_NONE);
  plait_p2p_request *late = plait_sender_late_eager(peer),
                    *unsent = plait_first_send(&peer->unsent),
                    *sending = plait_first_send(&peer->sending);
  if (late) {
    prepare_late_eager(p2p, peer, late);
  } else if (unsent && plait_list_is_empty(&peer->awaiting_credits) &&
             plait_sender_is_eager(peer, unsent)) {
    if (plait_sender_prepare_eager(peer, unsent)) plait_list_remove(&unsent->in_peer);
  } else if (unsent) {
    prepare_rts(p2p, peer, unsent);
  } else if (sending) {
    prepare_fragment(peer, sending);
  }
}

void plait_sender_data_sent(plait_p2p *p2p, plait_p2p_request *send, uint64_t count) {
  send->transferred += count;
  PLAIT_ASSERT(send->transferred <= send->view.count);
  if (send->transferred == send->view.count)
    plait_p2p_complete(p2p, send);
  else
    plait_p2p_note_progress(send);
}

bool plait_sender_receive_credits(plait_p2p_peer *peer, uint64_t credits) {
  PLAIT_ASSERT(peer->credits <= PLAIT_CREDITS);
  if (credits > PLAIT_CREDITS - peer->credits) return false;
  peer->credits += credits;
  return true;
}

bool plait_sender_receive_cts(plait_p2p *p2p, plait_p2p_peer *peer, uint64_t id) {
  plait_table_node *node = plait_queue_table_first(&p2p->awaiting_cts, plait_p2p_id_key(peer, id));
  if (!node) return id > 0 && id <= peer->last_id; /* it has crossed a LATE_EAGER */
  plait_p2p_request *send = PLAIT_CONTAINER(node, plait_p2p_request, in_table);
  plait_queue_table_remove(&p2p->awaiting_cts, node);
  plait_list_remove(&send->in_peer);
  plait_list_append(&peer->sending, &send->in_peer);
  plait_p2p_note_progress(send);
  return true;
}
