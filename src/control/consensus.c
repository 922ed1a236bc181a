/* Proposing, deciding and confirming the survivors. */
#include "control/consensus.h"

#include <stdlib.h>

#include "control/blame.h"

/* After this long, or half the timeout, a rank that is still awaited is contacted directly. */
#define CONTACT_AFTER (10 * PLAIT_SECOND)

plait_status plait_consensus_init(plait_consensus *consensus, plait_gossip *gossip) {
  *consensus = (plait_consensus){.gossip = gossip,
                                 .ranks = calloc((size_t)gossip->size, sizeof *consensus->ranks)};
  return consensus->ranks ? PLAIT_OK : plait_fail_memory("the state of the ranks");
}

void plait_consensus_free(plait_consensus *consensus) { free(consensus->ranks); }

static const plait_peer_state *peer_of(const plait_consensus *consensus, int32_t rank) {
  return plait_gossip_peer(consensus->gossip, rank);
}

static const plait_peer_state *self_of(const plait_consensus *consensus) {
  return peer_of(consensus, consensus->gossip->rank);
}

static bool has_flag(const plait_peer_state *peer, uint32_t flag) {
  return peer->report.flags & flag;
}

static bool is_out(const plait_peer_state *peer) {
  return (peer->state & PLAIT_PEER_OUT) || plait_peer_is_leaving(peer);
}

/* ---- Proposals ---- */

static bool was_proposed_in(const plait_consensus *consensus, int32_t rank, int32_t round) {
  int32_t dropped_in = consensus->ranks[rank].dropped_in;
  return dropped_in == 0 || dropped_in > round;
}

static bool is_proposed(const plait_consensus *consensus, int32_t rank) {
  return was_proposed_in(consensus, rank, consensus->round);
}

static uint64_t proposal_of_round(const plait_consensus *consensus, int32_t round) {
  uint64_t hash = 0;
  for (int32_t rank = 0; rank < consensus->gossip->size; rank++)
    if (was_proposed_in(consensus, rank, round)) hash = plait_hash(hash, (uint64_t)rank);
  return hash | 1;
}

/* 0 if this rank never proposed it. */
static int32_t round_of_proposal(const plait_consensus *consensus, uint64_t proposal) {
  int32_t round = consensus->round;
  while (round > 0 && proposal_of_round(consensus, round) != proposal) round--;
  return round;
}

static void publish(plait_consensus *consensus, uint32_t flag, plait_time now) {
  if (consensus->round > 0)
    plait_gossip_set_proposal(consensus->gossip, proposal_of_round(consensus, consensus->round));
  plait_gossip_publish(consensus->gossip, flag, 0, now);
}

/* ---- Ranks that hold the others up ---- */

static bool is_awaited(const plait_consensus *consensus, int32_t rank) {
  const plait_peer_state *peer = peer_of(consensus, rank), *self = self_of(consensus);
  if (is_out(peer) || !is_proposed(consensus, rank)) return false;
  if (consensus->round == 0) return !has_flag(peer, PLAIT_REPORT_SHRINKING);
  if (has_flag(self, PLAIT_REPORT_DECIDED)) return !has_flag(peer, PLAIT_REPORT_DECIDED);
  return peer->report.proposal != self->report.proposal;
}

static bool awaits_any_rank(const plait_consensus *consensus) {
  for (int32_t rank = 0; rank < consensus->gossip->size; rank++)
    if (is_awaited(consensus, rank)) return true;
  return false;
}

typedef struct {
  const plait_consensus *consensus;
  plait_time awaited_since;
} lateness;

static bool is_late(const plait_gossip *gossip, int32_t rank, const void *context) {
  (void)gossip;
  const lateness *limit = context;
  plait_time since = limit->consensus->ranks[rank].awaited_since;
  return since && since <= limit->awaited_since;
}

/* Each rank is timed by itself, or a trickle of other losses would put its exclusion off. */
static void exclude_late_ranks(plait_consensus *consensus, plait_time timeout, plait_time now) {
  /* A rank that was itself stopped must first hear whether the others have excluded it. */
  if (now - consensus->last_step > 2 * PLAIT_GRACE_PERIOD) consensus->running_since = now;
  consensus->last_step = now;
  bool may_exclude = now - consensus->running_since >= PLAIT_GRACE_PERIOD;
  for (int32_t rank = 0; rank < consensus->gossip->size; rank++) {
    const plait_peer_state *peer = peer_of(consensus, rank);
    plait_time *since = &consensus->ranks[rank].awaited_since;
    if (!is_awaited(consensus, rank))
      *since = 0;
    else if (!*since || (has_flag(peer, PLAIT_REPORT_SHRINKING) && peer->report_time > *since))
      *since = now;
    else if (may_exclude && now - *since >= timeout + PLAIT_GRACE_PERIOD)
      plait_gossip_set_state(consensus->gossip, rank, PLAIT_PEER_EXCLUDED);
  }
  plait_gossip_contact_silent(consensus->gossip, is_late,
                              &(lateness){consensus, now - PLAIT_MIN(timeout / 2, CONTACT_AFTER)});
}

/* ---- Deciding ---- */

static plait_consensus_state follow_a_decision(plait_consensus *consensus) {
  for (int32_t rank = 0; rank < consensus->gossip->size; rank++) {
    const plait_peer_state *peer = peer_of(consensus, rank);
    if (!has_flag(peer, PLAIT_REPORT_DECIDED) || (peer->state & PLAIT_PEER_EXCLUDED)) continue;
    int32_t round = round_of_proposal(consensus, peer->report.proposal);
    if (round == 0) return PLAIT_CONSENSUS_LEFT_OUT;
    if (consensus->ranks[rank].dropped_in == 0) {
      consensus->round = round;
      return PLAIT_CONSENSUS_DECIDED;
    }
  }
  return PLAIT_CONSENSUS_PENDING;
}

static plait_consensus_state propose(plait_consensus *consensus, plait_time now) {
  if (consensus->round == 0 && awaits_any_rank(consensus)) return PLAIT_CONSENSUS_PENDING;
  bool changed = consensus->round == 0;
  for (int32_t rank = 0; rank < consensus->gossip->size; rank++) {
    if (consensus->ranks[rank].dropped_in || !is_out(peer_of(consensus, rank))) continue;
    consensus->ranks[rank].dropped_in = consensus->round + 1;
    changed = true;
  }
  if (changed) {
    consensus->round++;
    publish(consensus, 0, now);
  }
  return awaits_any_rank(consensus) ? PLAIT_CONSENSUS_PENDING : PLAIT_CONSENSUS_DECIDED;
}

/* ---- Confirming ---- */

/* A quicker survivor may destroy the old communicator, and the news that it has disconnected can
 * overtake its confirmation. To take it for lost would fail the new communicator, and put a healthy
 * rank out of the job. */
static bool confirmation_may_come(plait_consensus *consensus, plait_time now) {
  for (int32_t rank = 0; rank < consensus->gossip->size; rank++) {
    const plait_peer_state *peer = peer_of(consensus, rank);
    if (!is_proposed(consensus, rank) || has_flag(peer, PLAIT_REPORT_DECIDED) ||
        (peer->state & PLAIT_PEER_OUT) != PLAIT_PEER_DISCONNECTED || plait_peer_is_leaving(peer))
      continue;
    if (consensus->confirmation_deadline == 0)
      consensus->confirmation_deadline = now + PLAIT_GRACE_PERIOD;
    return now < consensus->confirmation_deadline;
  }
  return false;
}

static plait_consensus_state await_confirmations(plait_consensus *consensus, plait_time now) {
  /* A survivor that has decided otherwise has dropped this rank, which may not have heard yet. */
  for (int32_t rank = 0; rank < consensus->gossip->size; rank++) {
    const plait_peer_state *peer = peer_of(consensus, rank);
    if (is_proposed(consensus, rank) && has_flag(peer, PLAIT_REPORT_DECIDED) &&
        peer->report.proposal != self_of(consensus)->report.proposal)
      return PLAIT_CONSENSUS_LEFT_OUT;
  }
  bool waits = awaits_any_rank(consensus) || confirmation_may_come(consensus, now);
  return waits ? PLAIT_CONSENSUS_PENDING : PLAIT_CONSENSUS_CONFIRMED;
}

/* Whether some rank will never propose the set of all, so that no rank can decide on it. That may
 * be this one, whose first proposal would lack a rank. */
static bool is_vetoed(const plait_consensus *consensus) {
  for (int32_t rank = 0; rank < consensus->gossip->size; rank++) {
    const plait_peer_state *peer = peer_of(consensus, rank);
    if (consensus->round == 0 ? is_out(peer)
                              : plait_peer_is_leaving(peer) && !peer->report.proposal)
      return true;
  }
  return false;
}

static plait_consensus_state advance(plait_consensus *consensus, plait_time now) {
  const plait_peer_state *self = self_of(consensus);
  if (self->state & PLAIT_PEER_OUT) return PLAIT_CONSENSUS_LEFT_OUT;
  if (consensus->is_vote && is_vetoed(consensus)) return PLAIT_CONSENSUS_LEFT_OUT;
  if (has_flag(self, PLAIT_REPORT_DECIDED)) return await_confirmations(consensus, now);
  plait_consensus_state state = follow_a_decision(consensus);
  return state == PLAIT_CONSENSUS_PENDING ? propose(consensus, now) : state;
}

void plait_consensus_make_vote(plait_consensus *consensus) { consensus->is_vote = true; }

bool plait_consensus_join(plait_consensus *consensus, plait_time now) {
  plait_gossip *gossip = consensus->gossip;
  if (has_flag(self_of(consensus), PLAIT_REPORT_SHRINKING)) return false;
  plait_raise_error(gossip, PLAIT_ERR_ABORTED, "%s began to shrink the communicator",
                    plait_gossip_rank_name(gossip, gossip->rank).text);
  plait_sticky_error_mark_reported(gossip->error);
  publish(consensus, PLAIT_REPORT_SHRINKING, now);
  return true;
}

plait_consensus_state plait_consensus_step(plait_consensus *consensus, plait_time timeout,
                                           plait_time now) {
  PLAIT_ASSERT(has_flag(self_of(consensus), PLAIT_REPORT_SHRINKING));
  plait_consensus_state state = advance(consensus, now);
  if (state == PLAIT_CONSENSUS_PENDING) exclude_late_ranks(consensus, timeout, now);
  return state;
}

int32_t plait_consensus_survivors(const plait_consensus *consensus, int32_t *ranks) {
  PLAIT_ASSERT(consensus->round > 0 && is_proposed(consensus, consensus->gossip->rank));
  int32_t count = 0;
  for (int32_t rank = 0; rank < consensus->gossip->size; rank++) {
    if (!is_proposed(consensus, rank)) continue;
    if (ranks) ranks[count] = rank;
    count++;
  }
  return count;
}

void plait_consensus_confirm(plait_consensus *consensus, plait_time now) {
  PLAIT_ASSERT(consensus->round > 0);
  publish(consensus, PLAIT_REPORT_DECIDED, now);
}

bool plait_consensus_has_lost(const plait_consensus *consensus, int32_t rank) {
  const plait_peer_state *peer = peer_of(consensus, rank);
  return (peer->state & (PLAIT_PEER_DEAD | PLAIT_PEER_EXCLUDED)) ||
         !has_flag(peer, PLAIT_REPORT_DECIDED);
}
