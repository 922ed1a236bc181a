/* Admits requests, and visits the peers in turn. */
#include "p2p/p2p.h"

#include <stdio.h>
#include <stdlib.h>

#include "p2p/protocol.h"
#include "p2p/receiver.h"
#include "p2p/sender.h"
#include "p2p/stall.h"
#include "progress/caller.h"

static bool has_failed(const plait_p2p *self) {
  return plait_sticky_error_status(&self->control->error) != PLAIT_OK || self->queue->closing;
}

/* ---- New requests ---- */

/* The first packet leaves at once, unless that could end an earlier request. A send that lacks
 * credits reads the link first, where they may be waiting. */
static void admit_send(plait_p2p *self, plait_p2p_peer *peer, plait_p2p_request *send) {
  if (peer->link && plait_protocol_send_at_once(peer, send)) {
    plait_request *ended = plait_p2p_end_call(send);
    if (ended) plait_request_complete(self->queue, ended);
    return;
  }
  plait_p2p_add_request(self, send, peer);
  if (peer->outgoing.send == send) return;
  bool is_next = !plait_protocol_has_packet(peer);
  plait_list_append(&peer->unsent, &send->in_peer);
  if (!peer->link)
    plait_link_table_connect(self->links, PLAIT_P2P_LINK, peer->rank);
  else if (is_next && !plait_sender_lacks_credits(peer))
    plait_protocol_send(self, peer);
}

static void admit_receive(plait_p2p *self, plait_p2p_peer *peer, plait_p2p_request *receive) {
  plait_p2p_add_request(self, receive, peer);
  plait_p2p_peer *sender = plait_receiver_post(self, receive);
  if (sender && plait_protocol_wants_to_send(sender) && !sender->outgoing.send &&
      !plait_sender_has_packet(sender))
    plait_protocol_send(self, sender);
}

static inline void admit_call(plait_p2p *self, plait_p2p_request *request) {
  int32_t rank = request->call.rank;
  plait_p2p_peer *peer = rank == PLAIT_ANY_SOURCE ? NULL : plait_p2p_peer_of(self, rank);
  if (has_failed(self))
    plait_p2p_add_request(self, request, peer); /* the next poll abandons it */
  else if (peer && request->call.kind == PLAIT_SEND)
    admit_send(self, peer, request);
  else
    admit_receive(self, peer, request);
}

static void admit(void *worker, plait_request *generic) {
  plait_p2p *self = worker;
  PLAIT_ASSERT(plait_work_queue_is_driver(self->queue));
  if (generic->internal) {
    plait_request_fifo_push(&self->drains, generic);
    return;
  }
  plait_p2p_request *request = PLAIT_CONTAINER(generic, plait_p2p_request, request);
  plait_request_begin(self->queue, generic);
  if (request->call.other_half) admit_call(self, request->call.other_half);
  admit_call(self, request);
}

/* ---- Progress ---- */

static void end_drains(plait_p2p *self) {
  for (plait_request *drain; (drain = plait_request_fifo_pop(&self->drains));)
    plait_request_complete(self->queue, drain);
}

/* No link is used again after this, so packets that are half sent need no care. */
static void abandon(void *worker) {
  end_drains(worker);
  plait_p2p_fail_requests(worker);
}

static void notice_new_links(plait_p2p *self) {
  int32_t count = self->links->p2p_links;
  if (count == self->links_seen) return;
  self->links_seen = count;
  self->traffic.moved = true;
  for (int32_t rank = 0; rank < self->links->size; rank++) {
    plait_link *link = plait_link_table_find(self->links, PLAIT_P2P_LINK, rank);
    plait_p2p_peer *peer = link ? plait_p2p_peer_of(self, rank) : NULL;
    if (peer) peer->link = link;
  }
}

static bool has_work(const plait_p2p *self) {
  return self->pending_count > 0 || self->drains.first;
}

static void visit(plait_p2p *self, plait_p2p_peer *peer) {
  /* The peer may be waiting for a packet of this rank's, so that goes before any reading. */
  bool needs_credits = plait_sender_lacks_credits(peer);
  if (!needs_credits && plait_protocol_wants_to_send(peer)) plait_protocol_send(self, peer);
  if (!has_work(self)) return;
  bool received = plait_protocol_receive(self, peer);
  /* A short send is announced only once the link has no more credits to give. */
  bool answers =
      !plait_list_is_empty(&peer->needing_cts) || peer->credits_due >= PLAIT_CREDIT_BATCH;
  if ((received ? answers : needs_credits) && !has_failed(self)) plait_protocol_send(self, peer);
}

/* A peer moves to the back of its list when it is visited, so that no sender is favoured. Once no
 * request is left, what has come is better left in the links than copied aside. */
static void visit_peers(plait_p2p *self, bool all) {
  plait_list *list = all ? &self->peers : &self->active_peers, *last = list->previous;
  if (plait_list_is_empty(list) || has_failed(self)) return;
  for (plait_list *node = list->next;; node = list->next) {
    plait_p2p_peer *peer = all ? PLAIT_CONTAINER(node, plait_p2p_peer, in_all)
                               : PLAIT_CONTAINER(node, plait_p2p_peer, in_active);
    bool stays = all || peer->requests > 0;
    if (!stays || node->next != list) {
      plait_list_remove(node);
      if (stays) plait_list_append(list, node);
    }
    if (stays && peer->link) visit(self, peer);
    if (node == last || !has_work(self) || has_failed(self)) return;
  }
}

static bool advance(void *worker) {
  plait_p2p *self = worker;
  if (!has_work(self)) return false;
  self->traffic.moved = self->traffic_with_self.moved = false;
  notice_new_links(self);
  visit_peers(self, self->polls_all || self->any_source_count > 0 || self->drains.first);
  bool moved = self->traffic.moved || self->traffic_with_self.moved;
  if (!moved) {
    self->polls_all = false;
    end_drains(self);
  }
  if (!plait_list_is_empty(&self->pending[PLAIT_OWN_TIMEOUT])) plait_p2p_check_own_timeouts(self);
  if (!has_failed(self)) return moved;
  abandon(self);
  return true;
}

static void list_waits(void *worker, plait_wait_list *waits) {
  plait_p2p *self = worker;
  self->polls_all = true;
  plait_p2p_list_waits(self, waits);
}

static plait_call_text describe(const plait_request *request) {
  const plait_p2p_request *call = PLAIT_CONTAINER(request, plait_p2p_request, request);
  plait_call_text own = plait_p2p_describe_request(call), both;
  if (!call->call.other_half) return own;
  (void)snprintf(both.text, sizeof both.text, "%.77s and %.77s",
                 plait_p2p_describe_request(call->call.other_half).text, own.text);
  return both;
}

const plait_worker_ops plait_p2p_ops = {admit, advance, list_waits, abandon, describe, true};

/* If this fails for want of memory, the peer asks again. */
void plait_p2p_drain(plait_p2p *p2p) {
  plait_request *request = malloc(sizeof *request);
  if (!request) return;
  plait_request_init(request, 1);
  request->internal = true;
  if (plait_caller_submit_without_driving(p2p->queue, request) != PLAIT_OK) free(request);
}

/* ---- Creating and freeing ---- */

plait_status plait_p2p_init(plait_p2p *p2p, plait_link_table *links, plait_control *control,
                            const plait_settings *settings) {
  p2p->links = links;
  p2p->control = control;
  p2p->next_own_timeout = PLAIT_NEVER;
  for (int32_t kind = 0; kind < PLAIT_TIMEOUT_KINDS; kind++) plait_list_init(&p2p->pending[kind]);
  plait_list_init(&p2p->peers);
  plait_list_init(&p2p->active_peers);
  plait_list_init(&p2p->messages);
  plait_matching_init(&p2p->matching);
  plait_queue_table_init(&p2p->awaiting_cts);
  plait_queue_table_init(&p2p->announced);
  return plait_work_queue_create(&plait_p2p_ops, p2p, links->size, control, settings, &p2p->queue);
}

void plait_p2p_free(plait_p2p *p2p) {
  plait_work_queue_destroy(p2p->queue);
  plait_receiver_free_messages(p2p);
  for (int32_t rank = 0; p2p->peer_of && rank < p2p->links->size; rank++) {
    plait_p2p_peer *peer = p2p->peer_of[rank];
    if (peer && rank == p2p->links->rank && peer->link) peer->link->transport->close(peer->link);
    free(peer);
  }
  free(p2p->peer_of);
  plait_matching_free(&p2p->matching);
  plait_queue_table_free(&p2p->awaiting_cts);
  plait_queue_table_free(&p2p->announced);
}
