/* Matches messages with receives, each in the order of its coming. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/copy.h"
#include "p2p/protocol.h"

typedef struct plait_letter {
  struct plait_letter *next;
  plait_correspondent *from;
  plait_packet packet;
  char data[]; /* of a message */
} plait_letter;

static plait_call_text describe_as(bool sends, int32_t peer, int32_t tag, uint64_t count,
                                   DLDataType dtype) {
  char rank[24] = "any rank";
  if (peer != PLAIT_ANY_RANK) (void)snprintf(rank, sizeof rank, "rank %d", peer);
  plait_call_text call;
  (void)snprintf(call.text, sizeof call.text, "%s of %" PRIu64 " x %s %s %s with tag %d",
                 sends ? "send" : "recv", count, plait_dtype_describe(dtype).text,
                 sends ? "to" : "from", rank, tag);
  return call;
}

static plait_call_text describe(const plait_request *request) {
  const plait_postal_call *call = &request->postal;
  return describe_as(call->sends, call->peer, call->tag, request->views->count,
                     request->views->dtype);
}

static void *allocate(plait_mailbox *self, size_t count, size_t size) {
  void *memory = calloc(count, size);
  if (!memory)
    plait_monitor_fail(self->monitor, PLAIT_ERR_NO_MEMORY, "%s is out of memory for messages",
                       plait_monitor_name(self->monitor, self->ports->rank).text);
  return memory;
}

static plait_correspondent *correspondent(plait_mailbox *self, int32_t rank) {
  if (!self->by_rank) self->by_rank = allocate(self, (size_t)self->ports->size, sizeof(void *));
  if (!self->by_rank) return NULL;
  if (self->by_rank[rank]) return self->by_rank[rank];
  plait_correspondent *peer = allocate(self, 1, sizeof *peer);
  if (!peer) return NULL;
  *peer =
      (plait_correspondent){.next = self->correspondents, .rank = rank, .credit = PLAIT_ALLOWANCE};
  self->correspondents = self->by_rank[rank] = peer;
  return peer;
}

void plait_mailbox_finish(plait_mailbox *self, plait_request *request) {
  self->monitor->transfers_pending--;
  self->traffic.moved = true;
  plait_lane_finish(self->lane, request);
}

/* ---- Matching ---- */

static bool matches(const plait_request *receive, const plait_correspondent *from,
                    const plait_packet *packet) {
  return receive->postal.tag == packet->tag &&
         (receive->postal.peer == from->rank || receive->postal.peer == PLAIT_ANY_RANK);
}

static void copy_between(const plait_view *from, const plait_view *to) {
  _Alignas(PLAIT_CACHE_LINE) char packed[PLAIT_ELEMENT_MAX_BYTES];
  uint64_t most = 8 * sizeof packed / plait_dtype_bits(from->dtype);
  for (uint64_t done = 0; done < from->count; done += most) {
    uint64_t count = PLAIT_MIN(most, from->count - done);
    plait_view_read(from, done, count, packed, 0);
    plait_view_write(to, done, count, packed, 0);
  }
}

static void take_own_offer(plait_mailbox *self, plait_correspondent *me, plait_request *receive) {
  plait_request *previous = NULL;
  for (plait_request *send = me->offered.first; send->postal.id != receive->postal.id;
       send = send->next)
    previous = send;
  plait_request *send = plait_requests_take(&me->offered, previous);
  copy_between(send->views, receive->views);
  plait_mailbox_finish(self, send);
  plait_mailbox_finish(self, receive);
}

static void deliver(plait_mailbox *self, plait_correspondent *from, const plait_packet *packet,
                    const void *data, plait_request *receive) {
  const plait_view *view = receive->views;
  bool own = from->rank == self->ports->rank;
  if (packet->count != view->count || !plait_dtype_equal(packet->dtype, view->dtype)) {
    plait_monitor_fail(
        self->monitor, PLAIT_ERR_MISMATCH, "the ranks disagree: %s made a %s, but %s made a %s",
        plait_monitor_name(self->monitor, from->rank).text,
        describe_as(true, self->ports->rank, packet->tag, packet->count, packet->dtype).text,
        plait_monitor_name(self->monitor, self->ports->rank).text, describe(receive).text);
    plait_requests_push(&self->posted, receive);
    return;
  }
  if (receive->postal.sender) *receive->postal.sender = from->rank;
  receive->postal.id = packet->id;
  if (packet->kind == PLAIT_PACKET_MESSAGE) {
    if (view->count > 0) plait_view_write(view, 0, view->count, data, 0);
    *(own ? &from->credit : &from->owed) += plait_packet_cost(packet);
    plait_mailbox_finish(self, receive);
  } else if (own) {
    take_own_offer(self, from, receive);
  } else {
    plait_requests_push(&from->asking, receive);
  }
}

static size_t data_bytes(const plait_packet *packet) {
  return packet->kind == PLAIT_PACKET_MESSAGE ? plait_dtype_bytes(packet->dtype, packet->count) : 0;
}

static plait_letter *write_letter(plait_mailbox *self, plait_correspondent *from,
                                  const plait_packet *packet) {
  plait_letter *letter = allocate(self, 1, sizeof *letter + data_bytes(packet));
  if (!letter) return NULL;
  letter->from = from;
  letter->packet = *packet;
  return letter;
}

void plait_mailbox_arrive(plait_mailbox *self, plait_correspondent *from,
                          const plait_packet *packet, const void *data) {
  plait_request *previous = NULL, *receive = self->posted.first;
  for (; receive && !matches(receive, from, packet); receive = receive->next) previous = receive;
  if (receive) {
    from->posted -= receive->postal.peer != PLAIT_ANY_RANK;
    deliver(self, from, packet, data, plait_requests_take(&self->posted, previous));
    return;
  }
  plait_letter *letter = write_letter(self, from, packet);
  if (!letter) return;
  if (data_bytes(packet) > 0) plait_copy(letter->data, data, data_bytes(packet));
  if (packet->kind == PLAIT_PACKET_MESSAGE) from->stored += plait_packet_cost(packet);
  *(self->letters ? &self->last_letter->next : &self->letters) = letter;
  self->last_letter = letter;
}

static void post_receive(plait_mailbox *self, plait_request *receive) {
  plait_letter *previous = NULL, *letter = self->letters;
  for (; letter && !matches(receive, letter->from, &letter->packet); letter = letter->next)
    previous = letter;
  if (!letter) {
    plait_requests_push(&self->posted, receive);
    if (receive->postal.peer != PLAIT_ANY_RANK) self->by_rank[receive->postal.peer]->posted++;
    return;
  }
  *(previous ? &previous->next : &self->letters) = letter->next;
  if (self->last_letter == letter) self->last_letter = previous;
  if (letter->packet.kind == PLAIT_PACKET_MESSAGE)
    letter->from->stored -= plait_packet_cost(&letter->packet);
  deliver(self, letter->from, &letter->packet, letter->data, receive);
  plait_post_answer(self, letter->from);
  free(letter);
}

static void send_to_self(plait_mailbox *self, plait_correspondent *me, plait_request *send) {
  plait_packet packet = plait_post_announce(self, me, send);
  plait_letter *packed =
      packet.kind == PLAIT_PACKET_MESSAGE ? write_letter(self, me, &packet) : NULL;
  if (!packed) plait_requests_push(&me->offered, send);
  if (packed && packet.count > 0) plait_view_read(send->views, 0, packet.count, packed->data, 0);
  if (packed || packet.kind == PLAIT_PACKET_OFFER)
    plait_mailbox_arrive(self, me, &packet, packed ? packed->data : NULL);
  if (packed) plait_mailbox_finish(self, send);
  free(packed);
}

/* ---- The lane's work ---- */

static bool has_failed(const plait_mailbox *self) {
  return plait_monitor_forbids(self->monitor, PLAIT_UNNUMBERED) || self->lane->closing;
}

static void admit(void *work, plait_request *request) {
  plait_mailbox *self = work;
  self->monitor->transfers_pending++;
  if (request->internal) {
    plait_requests_push(&self->drains, request);
    return;
  }
  plait_lane_begin(self->lane, request);
  int32_t rank = request->postal.peer;
  plait_correspondent *peer = rank == PLAIT_ANY_RANK ? NULL : correspondent(self, rank);
  if (has_failed(self) || (!peer && rank != PLAIT_ANY_RANK))
    plait_requests_push(&self->posted, request); /* to be abandoned with the rest */
  else if (!peer || !request->postal.sends)
    post_receive(self, request);
  else if (rank == self->ports->rank)
    send_to_self(self, peer, request);
  else
    plait_requests_push(&peer->unsent, request);
}

static void fail_all(plait_mailbox *self, plait_requests *queue) {
  for (plait_request *request; (request = plait_requests_take(queue, NULL));) {
    self->monitor->transfers_pending--;
    plait_lane_fail(self->lane, request, PLAIT_UNNUMBERED);
  }
}

static void end_drains(plait_mailbox *self) {
  while (self->drains.first) plait_mailbox_finish(self, plait_requests_take(&self->drains, NULL));
}

/* No link is used again after this, so packets that are half sent need no care. */
static void abandon(void *work) {
  plait_mailbox *self = work;
  end_drains(self);
  fail_all(self, &self->posted);
  for (plait_correspondent *peer = self->correspondents; peer; peer = peer->next) {
    plait_requests *queues[] = {&peer->unsent, &peer->offered, &peer->sending, &peer->asking,
                                &peer->receiving};
    for (size_t i = 0; i < PLAIT_LENGTH(queues); i++) fail_all(self, queues[i]);
  }
}

static void notice_arrivals(plait_mailbox *self) {
  int32_t arrivals = self->ports->arrivals;
  if (arrivals == self->arrivals) return;
  self->arrivals = arrivals;
  self->traffic.moved = true;
  for (int32_t rank = 0; rank < self->ports->size; rank++)
    if (plait_ports_link(self->ports, PLAIT_PORT_INBOUND, rank)) correspondent(self, rank);
}

static bool advance(void *work) {
  plait_mailbox *self = work;
  if (self->monitor->transfers_pending == 0) return false;
  self->traffic.moved = false;
  notice_arrivals(self);
  for (plait_correspondent *peer = self->correspondents; peer; peer = peer->next)
    if (peer->rank != self->ports->rank && !has_failed(self)) plait_post_exchange(self, peer);
  if (!self->traffic.moved) end_drains(self);
  if (!has_failed(self)) return self->traffic.moved;
  abandon(self);
  return true;
}

static void list_waits(void *work, plait_waits *waits) {
  plait_mailbox *self = work;
  const plait_request *example = self->posted.first;
  for (plait_correspondent *peer = self->correspondents; peer; peer = peer->next) {
    if (peer->rank != self->ports->rank) plait_post_list_waits(self, peer, waits);
    const plait_request *firsts[] = {peer->unsent.first, peer->offered.first, peer->sending.first,
                                     peer->asking.first, peer->receiving.first};
    for (size_t i = 0; !example && i < PLAIT_LENGTH(firsts); i++) example = firsts[i];
  }
  for (const plait_request *receive = self->posted.first; receive; receive = receive->next)
    waits->call.any_rank |= receive->postal.peer == PLAIT_ANY_RANK;
  waits->call.number = PLAIT_UNNUMBERED;
  if (example) waits->call.title = describe(example);
}

const plait_work plait_mailbox_work = {admit, advance, list_waits, abandon, describe, true};

/* Without memory for it, the sender asks again. */
void plait_mailbox_drain(plait_mailbox *self) {
  plait_request *request = malloc(sizeof *request);
  if (!request) return;
  plait_request_init(request, 1);
  request->internal = true;
  if (plait_lane_start(self->lane, request) != PLAIT_OK) free(request);
}

void plait_mailbox_free(plait_mailbox *self) {
  for (plait_letter *next; self->letters; self->letters = next) {
    next = self->letters->next;
    free(self->letters);
  }
  for (plait_correspondent *next; self->correspondents; self->correspondents = next) {
    next = self->correspondents->next;
    free(self->correspondents);
  }
  free(self->by_rank);
}
