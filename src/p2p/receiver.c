/* An eager message that finds its receive is written there, and leaves no trace. Any other message
 * gets a record, until a receive has all of it. */
#include "p2p/receiver.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/copy.h"

typedef struct {
  plait_unexpected unexpected; /* it is in the matching's tables until it has a receive */
  plait_p2p_request *receive;
  plait_p2p_peer *peer;
  plait_list in_messages, in_needing_cts;
  uint64_t id;                   /* of its RTS, or 0 once it has all its data here */
  plait_table_node in_announced; /* while it has an id */
  char *data; /* of an unexpected eager message; a late one's is allocated apart */
  char inline_data[];
} message;

static size_t bytes_of(const plait_envelope *envelope) {
  return plait_dtype_bytes(envelope->dtype, envelope->count);
}

static message *add_message(plait_p2p *p2p, plait_p2p_peer *peer, const plait_envelope *envelope,
                            uint64_t id) {
  message *m = plait_p2p_allocate(p2p, sizeof *m + (id ? 0 : bytes_of(envelope)));
  if (!m) return NULL;
  *m = (message){.unexpected.envelope = *envelope, .peer = peer, .id = id, .data = m->inline_data};
  plait_list_init(&m->in_needing_cts);
  plait_list_append(&p2p->messages, &m->in_messages);
  if (id) plait_queue_table_push(&p2p->announced, plait_p2p_id_key(peer, id), &m->in_announced);
  return m;
}

static void free_message(message *m) {
  plait_list_remove(&m->in_messages);
  if (m->data != m->inline_data) free(m->data);
  free(m);
}

void plait_receiver_free_messages(plait_p2p *p2p) {
  for (plait_list *node = p2p->messages.next, *next; node && node != &p2p->messages; node = next) {
    next = node->next;
    free_message(PLAIT_CONTAINER(node, message, in_messages));
  }
}

/* ---- Credits ---- */

static bool credits_balance(const plait_p2p *p2p, const plait_p2p_peer *peer) {
  return peer->credits_held + peer->credits_due <= PLAIT_CREDITS &&
         peer->credits_held <= p2p->credits_held;
}

static bool has_credits_for(const plait_p2p_peer *peer, size_t bytes) {
  return bytes <= PLAIT_EAGER_LIMIT &&
         peer->credits_held + peer->credits_due + plait_eager_cost(bytes) <= PLAIT_CREDITS;
}

static void buffer_data(plait_p2p *p2p, message *m, const void *data, size_t bytes) {
  if (bytes > 0) plait_copy(m->data, data, bytes);
  m->peer->credits_held += plait_eager_cost(bytes);
  p2p->credits_held += plait_eager_cost(bytes);
  PLAIT_ASSERT(credits_balance(p2p, m->peer));
}

/* Ends a receive with the data of an eager message, whose credits are then due. */
static void deliver(plait_p2p *p2p, plait_p2p_peer *peer, plait_p2p_request *receive,
                    const plait_envelope *envelope, const void *data) {
  if (envelope->count > 0) plait_view_write(&receive->view, 0, envelope->count, data, 0);
  peer->credits_due += plait_eager_cost(bytes_of(envelope));
  PLAIT_ASSERT(credits_balance(p2p, peer));
  plait_p2p_complete(p2p, receive);
}

/* ---- A message meets a receive ---- */

static void tell_program(const plait_p2p_request *request, const plait_envelope *envelope) {
  plait_message_info *info = request->call.info;
  if (request->call.sender) *request->call.sender = envelope->source;
  if (!info) return;
  info->source = envelope->source;
  info->dtype = envelope->dtype;
  info->count = (int64_t)envelope->count;
}

static void raise_mismatch(plait_p2p *p2p, const plait_p2p_request *receive,
                           const plait_envelope *envelope) {
  plait_p2p_call send = {.kind = PLAIT_SEND, .rank = p2p->links->rank, .tag = envelope->tag};
  plait_control_fail(
      p2p->control, PLAIT_ERR_MISMATCH, "the ranks disagree: %s made a %s, but %s made a %s",
      plait_control_rank_name(p2p->control, envelope->source).text,
      plait_p2p_describe(send, envelope->count, envelope->dtype).text,
      plait_control_own_name(p2p->control).text, plait_p2p_describe_request(receive).text);
}

static void refuse_too_long(plait_p2p *p2p, plait_p2p_request *receive,
                            const plait_envelope *envelope) {
  plait_request *request = &receive->request;
  request->owned = plait_p2p_allocate(p2p, PLAIT_ERROR_CAPACITY);
  if (!request->owned) return;
  (void)snprintf(request->owned, PLAIT_ERROR_CAPACITY,
                 "%s has too little room: the message from %s has %" PRIu64
                 " elements; it is kept for another receive",
                 plait_p2p_describe_request(receive).text,
                 plait_control_rank_name(p2p->control, envelope->source).text, envelope->count);
  request->status = PLAIT_ERR_ARGUMENT;
  request->message = request->owned;
  plait_p2p_complete(p2p, receive);
}

/* Whether the receive takes the message. If not, either it has ended, or the communicator has
 * failed. */
static bool accept_message(plait_p2p *p2p, plait_p2p_request *receive,
                           const plait_envelope *envelope) {
  const plait_view *view = &receive->view;
  if (!plait_dtype_equal(envelope->dtype, view->dtype) ||
      (receive->call.kind == PLAIT_RECV && envelope->count != view->count)) {
    raise_mismatch(p2p, receive, envelope);
    return false;
  }
  tell_program(receive, envelope);
  bool fits = envelope->count <= view->count;
  if (!fits) refuse_too_long(p2p, receive, envelope);
  return fits;
}

static void begin_rendezvous(plait_p2p *p2p, message *m, plait_p2p_request *receive) {
  m->receive = receive;
  m->peer->incoming++;
  plait_p2p_bind(p2p, receive, m->peer);
  plait_list_append(&m->peer->needing_cts, &m->in_needing_cts);
}

/* Gives the message's receive. */
static plait_p2p_request *end_rendezvous(plait_p2p *p2p, message *m) {
  plait_p2p_request *receive = m->receive;
  m->peer->incoming--;
  plait_list_remove(&m->in_needing_cts);
  plait_queue_table_remove(&p2p->announced, &m->in_announced);
  free_message(m);
  return receive;
}

static void answer_probe(plait_p2p *p2p, plait_p2p_request *probe, const plait_envelope *envelope) {
  tell_program(probe, envelope);
  plait_p2p_complete(p2p, probe);
}

plait_p2p_peer *plait_receiver_post(plait_p2p *p2p, plait_p2p_request *request) {
  plait_unexpected *found = plait_matching_find_unexpected(&p2p->matching, &request->call);
  if (!found) {
    plait_matching_post(&p2p->matching, request);
    return NULL;
  }
  if (request->call.kind == PLAIT_PROBE) {
    answer_probe(p2p, request, &found->envelope);
    return NULL;
  }
  if (!accept_message(p2p, request, &found->envelope)) return NULL;
  plait_matching_remove_unexpected(&p2p->matching, found);
  message *m = PLAIT_CONTAINER(found, message, unexpected);
  plait_p2p_peer *peer = m->peer;
  if (m->id) {
    begin_rendezvous(p2p, m, request);
    return peer;
  }
  uint64_t cost = plait_eager_cost(bytes_of(&found->envelope));
  PLAIT_ASSERT(peer->credits_held >= cost);
  peer->credits_held -= cost;
  p2p->credits_held -= cost;
  deliver(p2p, peer, request, &found->envelope, m->data);
  free_message(m);
  return peer;
}

bool plait_receiver_prepare_cts(plait_p2p_peer *peer) {
  message *m = PLAIT_LIST_FIRST(&peer->needing_cts, message, in_needing_cts);
  if (!m) return false;
  plait_list_remove(&m->in_needing_cts);
  peer->outgoing = (plait_outgoing){.packet = {.kind = PLAIT_PACKET_CTS, .id = m->id}};
  return true;
}

/* ---- Packets ---- */

static message *find_announced(const plait_p2p *p2p, const plait_p2p_peer *peer, uint64_t id) {
  plait_table_node *node = plait_queue_table_first(&p2p->announced, plait_p2p_id_key(peer, id));
  return node ? PLAIT_CONTAINER(node, message, in_announced) : NULL;
}

/* The count is checked first, so that its bytes cannot overflow. */
static bool has_bytes(DLDataType dtype, uint64_t count, size_t bytes) {
  return count <= 8 * (uint64_t)PLAIT_TCP_MESSAGE_MAX && plait_dtype_bytes(dtype, count) == bytes;
}

bool plait_receiver_check_packet(const plait_p2p *p2p, const plait_p2p_peer *peer,
                                 const plait_packet *packet, size_t bytes, void **into) {
  if (packet->kind == PLAIT_PACKET_EAGER)
    return has_bytes(packet->dtype, packet->count, bytes) && has_credits_for(peer, bytes);
  if (packet->kind == PLAIT_PACKET_RTS)
    return bytes == 0 && packet->id != 0 && packet->count <= INT64_MAX;
  const message *m = find_announced(p2p, peer, packet->id);
  if (!m || !has_bytes(m->unexpected.envelope.dtype, packet->count, bytes)) return false;
  uint64_t count = m->unexpected.envelope.count, first = m->receive ? m->receive->transferred : 0;
  if (packet->kind == PLAIT_PACKET_LATE_EAGER)
    return packet->count == count && first == 0 && has_credits_for(peer, bytes);
  if (packet->kind != PLAIT_PACKET_DATA || !m->receive || packet->count > count - first)
    return false;
  if (packet->count > 0) *into = plait_view_span(&m->receive->view, first, packet->count);
  return true;
}

static void take_first_packet(plait_p2p *p2p, plait_p2p_peer *peer, const plait_packet *packet,
                              const void *data, size_t bytes) {
  plait_envelope envelope = {peer->rank, packet->tag, packet->count, packet->dtype};
  bool eager = packet->kind == PLAIT_PACKET_EAGER;
  plait_p2p_request *receive;
  while ((receive = plait_matching_take_receive(&p2p->matching, &envelope)) &&
         !accept_message(p2p, receive, &envelope))
    if (plait_sticky_error_status(&p2p->control->error) != PLAIT_OK) return;
  if (receive && eager) {
    deliver(p2p, peer, receive, &envelope, data);
    return;
  }
  message *m = add_message(p2p, peer, &envelope, eager ? 0 : packet->id);
  if (!m) return;
  if (receive) {
    begin_rendezvous(p2p, m, receive);
    return;
  }
  if (eager) buffer_data(p2p, m, data, bytes);
  plait_matching_add_unexpected(&p2p->matching, &m->unexpected);
  for (plait_p2p_request *probe; (probe = plait_matching_take_probe(&p2p->matching, &envelope));)
    answer_probe(p2p, probe, &envelope);
}

static void take_late_eager(plait_p2p *p2p, message *m, const void *data, size_t bytes) {
  if (m->receive) {
    plait_envelope envelope = m->unexpected.envelope;
    plait_p2p_peer *peer = m->peer;
    deliver(p2p, peer, end_rendezvous(p2p, m), &envelope, data);
    return;
  }
  if (bytes > 0 && !(m->data = plait_p2p_allocate(p2p, bytes))) return;
  buffer_data(p2p, m, data, bytes);
  plait_queue_table_remove(&p2p->announced, &m->in_announced);
  m->id = 0;
}

static void take_fragment(plait_p2p *p2p, message *m, uint64_t count, const void *data) {
  plait_p2p_request *receive = m->receive;
  if (count > 0 && data != plait_view_span(&receive->view, receive->transferred, count))
    plait_view_write(&receive->view, receive->transferred, count, data, 0);
  receive->transferred += count;
  if (receive->transferred == m->unexpected.envelope.count)
    plait_p2p_complete(p2p, end_rendezvous(p2p, m));
  else
    plait_p2p_note_progress(receive);
}

void plait_receiver_take_packet(plait_p2p *p2p, plait_p2p_peer *peer, const plait_packet *packet,
                                const void *data, size_t bytes) {
  if (packet->kind == PLAIT_PACKET_DATA)
    take_fragment(p2p, find_announced(p2p, peer, packet->id), packet->count, data);
  else if (packet->kind == PLAIT_PACKET_LATE_EAGER)
    take_late_eager(p2p, find_announced(p2p, peer, packet->id), data, bytes);
  else
    take_first_packet(p2p, peer, packet, data, bytes);
}
