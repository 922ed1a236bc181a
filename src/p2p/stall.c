/* Describes a stall to the watchdog. */
#include "p2p/stall.h"

#include "base/running_time.h"
#include "p2p/protocol.h"
#include "p2p/sender.h"

static plait_p2p_request *request_at(const plait_list *node) {
  return PLAIT_CONTAINER(node, plait_p2p_request, in_pending);
}

void plait_p2p_check_own_timeouts(plait_p2p *p2p) {
  plait_time now = plait_running_time();
  if (now < p2p->next_own_timeout) return;
  const plait_list *list = &p2p->pending[PLAIT_OWN_TIMEOUT];
  p2p->next_own_timeout = PLAIT_NEVER;
  for (const plait_list *node = list->next; node != list; node = node->next) {
    const plait_p2p_request *request = request_at(node);
    plait_time deadline = request->last_progress + request->request.timeout;
    p2p->next_own_timeout = PLAIT_MIN(p2p->next_own_timeout, deadline);
    if (now < deadline) continue;
    plait_control_time_out(p2p->control, plait_p2p_describe_request(request).text,
                           request->request.timeout, request->peer ? request->peer->rank : -1);
    return;
  }
}

/* A request that needs a rank which has left can never end well, and its failure is sticky. But a
 * program may leave a receive posted, for a message that is never sent, while it takes the messages
 * that were. So the failure is put off until the program is blocked on the request, or watches it
 * and has no more messages of that rank to take. */
static bool depends_on(const void *user, int32_t rank) {
  const plait_p2p *p2p = user;
  const plait_p2p_peer *peer = rank >= 0 ? p2p->peer_of[rank] : NULL;
  bool has_messages = (peer ? peer->credits_held : p2p->credits_held) > 0;
  plait_interest enough = has_messages ? PLAIT_AWAITED : PLAIT_WATCHED;
  for (const plait_list *list = p2p->pending; list < p2p->pending + PLAIT_TIMEOUT_KINDS; list++)
    for (const plait_list *node = list->next; node != list; node = node->next)
      if (request_at(node)->peer == peer &&
          plait_p2p_program_request(request_at(node))->interest >= enough)
        return true;
  return false;
}

static void add_peer(const plait_p2p *p2p, const plait_p2p_peer *peer, plait_wait_list *waits) {
  plait_wait_entry *entry = plait_wait_list_add(waits, p2p->links, PLAIT_P2P_LINK, peer->rank);
  bool has_packet = plait_protocol_has_packet(peer);
  entry->events = (short)(POLLIN | (has_packet || peer->outgoing.packet.kind ? POLLOUT : 0));
  if (peer->requests > 0) entry->needed = (short)(POLLIN | (has_packet ? POLLOUT : 0));
  entry->needs_credit = !plait_list_is_empty(&peer->awaiting_credits);
  entry->untimed = peer->timed_requests == 0;
}

void plait_p2p_list_waits(plait_p2p *p2p, plait_wait_list *waits) {
  waits->call = (plait_stalled_call){.number = PLAIT_UNNUMBERED,
                                     .any_rank = p2p->any_source_count > 0,
                                     .depends_on = depends_on,
                                     .user = p2p};
  if (p2p->abandoned) return;
  for (const plait_list *node = p2p->peers.next; node != &p2p->peers; node = node->next) {
    const plait_p2p_peer *peer = PLAIT_CONTAINER(node, plait_p2p_peer, in_all);
    if (peer->rank != p2p->links->rank) add_peer(p2p, peer, waits);
  }
  const plait_list *oldest = p2p->pending;
  while (plait_list_is_empty(oldest) && oldest < &p2p->pending[PLAIT_NO_TIMEOUT]) oldest++;
  if (!plait_list_is_empty(oldest))
    waits->call.title = plait_p2p_describe_request(request_at(oldest->next));
  if (oldest != &p2p->pending[PLAIT_DEFAULT_TIMEOUT]) waits->call.timeout = PLAIT_NEVER;
  if (!plait_list_is_empty(&p2p->pending[PLAIT_OWN_TIMEOUT]))
    waits->wake_by = p2p->next_own_timeout;
}
