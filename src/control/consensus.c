/* The survivors of a failure agree on who they are, without a leader.
 *
 * Once every rank has joined or is out, a rank proposes those that joined. Ranks only ever drop
 * out, so its proposals shrink. It decides when all of a proposal have proposed it, or when one of
 * its current proposal has decided, which can only be on one of its own. So two ranks decide
 * differently only if one has dropped the other. A rank that holds things up for the timeout is
 * excluded. Everybody then makes the new communicator, and says so before anybody uses it. */
#include "control/gossip.h"

/* After this long, or half the timeout, those who hold things up are spoken to directly. */
#define LONGEST_HEARSAY (10 * PLAIT_SECOND)

static const plait_report *own_report(const plait_monitor *monitor) {
  return &monitor->peers[monitor->rank].report;
}

static bool has(const plait_peer *peer, uint32_t flag) { return peer->report.flags & flag; }

static bool is_out(const plait_peer *peer) {
  return (peer->fate & PLAIT_FATE_OUT) || plait_peer_is_leaving(peer);
}

static bool is_in_round(const plait_peer *peer, int32_t round) {
  return peer->dropped == 0 || peer->dropped > round;
}

static uint64_t proposal_of_round(const plait_monitor *monitor, int32_t round) {
  uint64_t hash = 0;
  for (int32_t rank = 0; rank < monitor->size; rank++)
    if (is_in_round(&monitor->peers[rank], round)) hash = plait_hash(hash, (uint64_t)rank);
  return hash | 1;
}

/* 0 if this rank never proposed it. */
static int32_t round_of_proposal(const plait_monitor *monitor, uint64_t proposal) {
  int32_t round = monitor->agreement.round;
  while (round > 0 && proposal_of_round(monitor, round) != proposal) round--;
  return round;
}

static void announce(plait_monitor *monitor, uint32_t flag, plait_time now) {
  if (monitor->agreement.round > 0)
    monitor->peers[monitor->rank].report.proposal =
        proposal_of_round(monitor, monitor->agreement.round);
  plait_gossip_publish(monitor, flag, 0, now);
}

static bool is_awaited(const plait_monitor *monitor, const plait_peer *peer) {
  if (is_out(peer) || !is_in_round(peer, monitor->agreement.round)) return false;
  if (monitor->agreement.round == 0) return !has(peer, PLAIT_REPORT_JOINING);
  if (own_report(monitor)->flags & PLAIT_REPORT_DECIDED) return !has(peer, PLAIT_REPORT_DECIDED);
  return peer->report.proposal != own_report(monitor)->proposal;
}

static bool awaits_anybody(const plait_monitor *monitor) {
  for (int32_t rank = 0; rank < monitor->size; rank++)
    if (is_awaited(monitor, &monitor->peers[rank])) return true;
  return false;
}

static bool is_missed(const plait_monitor *monitor, int32_t rank, const void *now) {
  plait_time since = monitor->peers[rank].awaited_since;
  return since &&
         *(const plait_time *)now - since >= PLAIT_MIN(monitor->timeout / 2, LONGEST_HEARSAY);
}

/* Each rank has a clock of its own, or a trickle of other losses would put its exclusion off. */
static void press_laggards(plait_monitor *monitor, plait_time now) {
  /* A rank that was stopped itself must first hear what became of it. */
  if (now - monitor->agreement.looked > 2 * PLAIT_GRACE) monitor->agreement.woke = now;
  monitor->agreement.looked = now;
  bool may_exclude = now - monitor->agreement.woke >= PLAIT_GRACE;
  for (int32_t rank = 0; rank < monitor->size; rank++) {
    plait_peer *peer = &monitor->peers[rank];
    if (!is_awaited(monitor, peer))
      peer->awaited_since = 0;
    else if (!peer->awaited_since ||
             (has(peer, PLAIT_REPORT_JOINING) && peer->heard > peer->awaited_since))
      peer->awaited_since = now;
    else if (may_exclude && now - peer->awaited_since >= monitor->timeout + PLAIT_GRACE)
      plait_gossip_set_fate(monitor, rank, PLAIT_FATE_EXCLUDED, -1);
  }
  plait_gossip_reach_out(monitor, is_missed, &now);
}

static plait_agreement follow_a_decision(plait_monitor *monitor) {
  for (int32_t rank = 0; rank < monitor->size; rank++) {
    const plait_peer *peer = &monitor->peers[rank];
    if (!has(peer, PLAIT_REPORT_DECIDED) || (peer->fate & PLAIT_FATE_EXCLUDED)) continue;
    int32_t round = round_of_proposal(monitor, peer->report.proposal);
    if (round == 0) return PLAIT_AGREEMENT_LEFT_OUT;
    if (peer->dropped == 0) {
      monitor->agreement.round = round;
      return PLAIT_AGREEMENT_REACHED;
    }
  }
  return PLAIT_AGREEMENT_OPEN;
}

static plait_agreement propose(plait_monitor *monitor, plait_time now) {
  if (monitor->agreement.round == 0 && awaits_anybody(monitor)) return PLAIT_AGREEMENT_OPEN;
  bool changed = monitor->agreement.round == 0;
  for (int32_t rank = 0; rank < monitor->size; rank++) {
    plait_peer *peer = &monitor->peers[rank];
    if (peer->dropped || !is_out(peer)) continue;
    peer->dropped = monitor->agreement.round + 1;
    changed = true;
  }
  if (changed) {
    monitor->agreement.round++;
    announce(monitor, 0, now);
  }
  return awaits_anybody(monitor) ? PLAIT_AGREEMENT_OPEN : PLAIT_AGREEMENT_REACHED;
}

/* A quicker survivor may destroy the old communicator, and word that it is gone can overtake its
 * confirmation. To take it for lost would fail the new one, and put a sound rank out of the job. */
static bool confirmation_may_come(plait_monitor *monitor, plait_time now) {
  for (int32_t rank = 0; rank < monitor->size; rank++) {
    const plait_peer *peer = &monitor->peers[rank];
    if (!is_in_round(peer, monitor->agreement.round) || has(peer, PLAIT_REPORT_DECIDED) ||
        (peer->fate & PLAIT_FATE_OUT) != PLAIT_FATE_GONE || plait_peer_is_leaving(peer))
      continue;
    if (monitor->agreement.last_word == 0) monitor->agreement.last_word = now + PLAIT_GRACE;
    return now < monitor->agreement.last_word;
  }
  return false;
}

static plait_agreement await_confirmations(plait_monitor *monitor, plait_time now) {
  /* A survivor that has decided otherwise has dropped this rank, which may not have heard yet. */
  for (int32_t rank = 0; rank < monitor->size; rank++) {
    const plait_peer *peer = &monitor->peers[rank];
    if (is_in_round(peer, monitor->agreement.round) && has(peer, PLAIT_REPORT_DECIDED) &&
        peer->report.proposal != own_report(monitor)->proposal)
      return PLAIT_AGREEMENT_LEFT_OUT;
  }
  bool waits = awaits_anybody(monitor) || confirmation_may_come(monitor, now);
  return waits ? PLAIT_AGREEMENT_OPEN : PLAIT_AGREEMENT_CONFIRMED;
}

static plait_agreement advance(plait_monitor *monitor, plait_time now) {
  if (monitor->peers[monitor->rank].fate & PLAIT_FATE_OUT) return PLAIT_AGREEMENT_LEFT_OUT;
  if (own_report(monitor)->flags & PLAIT_REPORT_DECIDED) return await_confirmations(monitor, now);
  plait_agreement state = follow_a_decision(monitor);
  return state == PLAIT_AGREEMENT_OPEN ? propose(monitor, now) : state;
}

bool plait_monitor_join(plait_monitor *monitor, plait_time now) {
  plait_monitor_lock(monitor);
  bool first = !(own_report(monitor)->flags & PLAIT_REPORT_JOINING);
  if (first) {
    plait_failure_raise(monitor, PLAIT_ERR_ABORTED, "%s began to shrink the communicator",
                        plait_monitor_name(monitor, monitor->rank).text);
    monitor->reported = true;
    announce(monitor, PLAIT_REPORT_JOINING, now);
  }
  plait_monitor_unlock(monitor);
  return first;
}

plait_agreement plait_monitor_agree(plait_monitor *monitor, plait_time now) {
  plait_monitor_lock(monitor);
  plait_agreement state = advance(monitor, now);
  if (state == PLAIT_AGREEMENT_OPEN) press_laggards(monitor, now);
  plait_monitor_unlock(monitor);
  return state;
}

int32_t plait_monitor_survivors(plait_monitor *monitor, int32_t *ranks) {
  int32_t count = 0;
  plait_monitor_lock(monitor);
  for (int32_t rank = 0; rank < monitor->size; rank++)
    if (is_in_round(&monitor->peers[rank], monitor->agreement.round)) ranks[count++] = rank;
  plait_monitor_unlock(monitor);
  return count;
}

void plait_monitor_confirm(plait_monitor *monitor, plait_time now) {
  plait_monitor_lock(monitor);
  announce(monitor, PLAIT_REPORT_DECIDED, now);
  plait_monitor_unlock(monitor);
}

bool plait_monitor_lost_meanwhile(plait_monitor *monitor, int32_t rank) {
  plait_monitor_lock(monitor);
  const plait_peer *peer = &monitor->peers[rank];
  bool lost =
      (peer->fate & (PLAIT_FATE_DEAD | PLAIT_FATE_EXCLUDED)) || !has(peer, PLAIT_REPORT_DECIDED);
  plait_monitor_unlock(monitor);
  return lost;
}
