/* Keeps count of peers and of pending requests. */
#include "p2p/state.h"

#include <stdlib.h>

#include "base/running_time.h"
#include "p2p/self_link.h"
#include "progress/completion.h"

static void *fail_if_null(plait_p2p *p2p, void *memory) {
  if (!memory)
    plait_control_fail(p2p->control, PLAIT_ERR_NO_MEMORY, "%s is out of memory for messages",
                       plait_control_own_name(p2p->control).text);
  return memory;
}

void *plait_p2p_allocate(plait_p2p *p2p, size_t bytes) { return fail_if_null(p2p, malloc(bytes)); }

plait_p2p_peer *plait_p2p_add_peer(plait_p2p *p2p, int32_t rank) {
  if (!p2p->peer_of)
    p2p->peer_of = fail_if_null(p2p, calloc((size_t)p2p->links->size, sizeof(plait_p2p_peer *)));
  plait_p2p_peer *peer = p2p->peer_of ? plait_p2p_allocate(p2p, sizeof *peer) : NULL;
  if (!peer) return NULL;
  bool is_self = rank == p2p->links->rank;
  *peer =
      (plait_p2p_peer){.rank = rank,
                       .link = is_self ? fail_if_null(p2p, plait_self_link_open())
                                       : plait_link_table_find(p2p->links, PLAIT_P2P_LINK, rank),
                       .traffic = is_self ? &p2p->traffic_with_self : &p2p->traffic,
                       .credits = PLAIT_CREDITS};
  plait_list *lists[] = {&peer->in_active, &peer->unsent, &peer->awaiting_credits, &peer->sending,
                         &peer->needing_cts};
  for (size_t i = 0; i < PLAIT_LENGTH(lists); i++) plait_list_init(lists[i]);
  plait_list_append(&p2p->peers, &peer->in_all);
  p2p->peer_of[rank] = peer;
  return is_self && !peer->link ? NULL : peer;
}

void plait_p2p_reject_packet(plait_p2p *p2p, const plait_p2p_peer *peer) {
  plait_control_fail(p2p->control, PLAIT_ERR_PEER_LOST, "%s sent a packet that makes no sense",
                     plait_control_rank_name(p2p->control, peer->rank).text);
}

/* ---- Pending requests ---- */

static plait_timeout_kind timeout_kind(const plait_p2p_request *request) {
  plait_time timeout = request->request.timeout;
  if (timeout == 0) return PLAIT_DEFAULT_TIMEOUT;
  return timeout < PLAIT_NEVER ? PLAIT_OWN_TIMEOUT : PLAIT_NO_TIMEOUT;
}

/* `change` is 1 or -1. */
static inline void count(plait_p2p *p2p, const plait_p2p_request *request, int32_t change) {
  plait_p2p_peer *peer = request->peer;
  p2p->pending_count += change;
  plait_call_history_set_p2p_pending(&p2p->control->history, p2p->pending_count);
  if (!peer) {
    p2p->any_source_count += change;
    return;
  }
  peer->requests += change;
  if (timeout_kind(request) == PLAIT_DEFAULT_TIMEOUT) peer->timed_requests += change;
  PLAIT_ASSERT(peer->timed_requests >= 0 && peer->timed_requests <= peer->requests);
  if (change > 0 && plait_list_is_empty(&peer->in_active))
    plait_list_append(&p2p->active_peers, &peer->in_active);
}

void plait_p2p_note_progress(plait_p2p_request *request) {
  if (timeout_kind(request) == PLAIT_OWN_TIMEOUT) request->last_progress = plait_running_time();
}

void plait_p2p_add_request(plait_p2p *p2p, plait_p2p_request *request, plait_p2p_peer *peer) {
  request->peer = peer;
  request->transferred = 0;
  plait_list_init(&request->in_peer);
  plait_list_append(&p2p->pending[timeout_kind(request)], &request->in_pending);
  count(p2p, request, 1);
  if (timeout_kind(request) != PLAIT_OWN_TIMEOUT) return;
  plait_p2p_note_progress(request);
  p2p->next_own_timeout =
      PLAIT_MIN(p2p->next_own_timeout, request->last_progress + request->request.timeout);
}

void plait_p2p_bind(plait_p2p *p2p, plait_p2p_request *request, plait_p2p_peer *peer) {
  count(p2p, request, -1);
  request->peer = peer;
  count(p2p, request, 1);
  plait_p2p_note_progress(request);
}

static void remove_request(plait_p2p *p2p, plait_p2p_request *request) {
  plait_list_remove(&request->in_pending);
  count(p2p, request, -1);
}

void plait_p2p_complete(plait_p2p *p2p, plait_p2p_request *request) {
  PLAIT_ASSERT(plait_list_is_empty(&request->in_peer));
  remove_request(p2p, request);
  plait_request *ended = plait_p2p_end_call(request);
  if (ended) plait_request_complete(p2p->queue, ended);
}

void plait_p2p_fail_requests(plait_p2p *p2p) {
  p2p->abandoned = true;
  for (plait_list *list = p2p->pending; list < p2p->pending + PLAIT_TIMEOUT_KINDS; list++) {
    for (plait_p2p_request *request;
         (request = PLAIT_LIST_FIRST(list, plait_p2p_request, in_pending));) {
      remove_request(p2p, request);
      plait_request *ended = plait_p2p_end_call(request);
      if (ended) plait_request_fail(p2p->queue, ended);
    }
  }
  PLAIT_ASSERT(p2p->pending_count == 0 && p2p->any_source_count == 0);
}
