/* Reports a stalled call, and fails it when a rank that it needs is gone or its time is up. */
#include "control/watchdog.h"

#include "control/blame.h"

#define FIRST_REPORT (100 * PLAIT_MILLISECOND)
/* Ranks stall together. They spread their first reports over this long, or each would flood the job
 * before it had heard another. */
#define REPORT_SPREAD (25 * PLAIT_MILLISECOND)
#define LONGEST_REPORT_INTERVAL (2 * PLAIT_SECOND)
/* How long ranks get to answer when all are asked for a report. */
#define ANSWER_TIME (500 * PLAIT_MILLISECOND)

/* One run of plait_watchdog_check. */
typedef struct {
  plait_gossip *gossip;
  plait_stall *stall;
  const plait_stalled_call *call;
  plait_call_text title;
  plait_time now, next_check;
} check;

/* A time that has not come yet brings the next check forward. */
static bool is_due(check *c, plait_time time) {
  if (c->now < time) c->next_check = PLAIT_MIN(c->next_check, time);
  return c->now >= time;
}

static bool grace_period_is_over(check *c) {
  if (c->stall->grace_began == 0) c->stall->grace_began = c->now;
  return is_due(c, c->stall->grace_began + PLAIT_GRACE_PERIOD);
}

/* ---- Reporting the stall ---- */

/* A rank that makes no send or receive does not read its links, and they may hold less than the
 * sender has credits for. */
static void request_drains(const check *c) {
  for (int32_t i = 0; c->call->number == PLAIT_UNNUMBERED && i < c->call->awaited_count; i++)
    if (c->call->awaited[i].link == PLAIT_LINK_FULL)
      plait_gossip_request_drain(c->gossip, c->call->awaited[i].rank);
}

static void report_stall(check *c, plait_mismatch *mismatch) {
  plait_gossip *gossip = c->gossip;
  plait_stall *stall = c->stall;
  if (c->now >= stall->next_report) request_drains(c);
  if (stall->next_report == 0)
    stall->next_report = stall->since + FIRST_REPORT + REPORT_SPREAD * gossip->rank / gossip->size;
  if (!is_due(c, stall->next_report)) return;
  plait_mismatch_check_reports(mismatch);
  uint64_t number = plait_call_history_entered(gossip->history);
  plait_time interval = PLAIT_MIN(c->now - stall->since, LONGEST_REPORT_INTERVAL);
  /* One report serves all the ranks that wait in one call. */
  if (!plait_gossip_heard_stall(gossip, number, c->now - interval))
    plait_gossip_publish(gossip, PLAIT_REPORT_STALLED, number, c->now);
  stall->next_report = c->now + interval;
  is_due(c, stall->next_report);
}

/* ---- Ranks that are gone ---- */

/* Some other rank, if all of them are absent; otherwise -1. */
static int32_t any_if_all_absent(const plait_gossip *gossip) {
  int32_t last = -1;
  for (int32_t rank = 0; rank < gossip->size; rank++) {
    if (rank == gossip->rank) continue;
    if (!plait_peer_is_absent(plait_gossip_peer(gossip, rank))) return -1;
    last = rank;
  }
  return last;
}

static bool depends_on(const plait_stalled_call *call, int32_t rank) {
  return !call->depends_on || call->depends_on(call->user, rank);
}

static bool is_known_to_be_gone(const plait_peer_state *peer) {
  return plait_peer_is_leaving(peer) || plait_peer_is_absent(peer);
}

/* A link that has ended is no proof that its rank has, so the rank is asked. If it is dead, the
 * control channel finds that out in asking. If it answers, the link was reset, unless the rank is
 * about to report an error of its own, for which it gets the grace period. */
static void check_for_resets(check *c) {
  for (int32_t i = 0; i < c->call->awaited_count; i++) {
    const plait_awaited *awaited = &c->call->awaited[i];
    const plait_peer_state *peer = plait_gossip_peer(c->gossip, awaited->rank);
    bool ended = awaited->link == PLAIT_LINK_ENDED || awaited->link == PLAIT_LINK_ENDED_OPTIONAL;
    if (!ended || is_known_to_be_gone(peer)) continue;
    plait_gossip_ping(c->gossip, awaited->rank);
    if (peer->answered_ping && grace_period_is_over(c))
      plait_blame_reset(c->gossip, awaited->rank, c->title.text);
  }
}

/* A link may have been closed by a rank that only gave up because of another, and a link that is
 * missing may be on its way. So unless the rank has said that it is leaving, it is blamed only
 * after a grace period in which the real cause can arrive. */
static void check_for_missing_ranks(check *c) {
  const plait_stalled_call *call = c->call;
  int32_t suspect = call->any_rank ? any_if_all_absent(c->gossip) : -1;
  if (suspect >= 0 && !depends_on(call, -1)) suspect = -1;
  for (int32_t i = 0; i < call->awaited_count; i++) {
    const plait_awaited *awaited = &call->awaited[i];
    const plait_peer_state *peer = plait_gossip_peer(c->gossip, awaited->rank);
    bool ended = awaited->link == PLAIT_LINK_ENDED, leaving = plait_peer_is_leaving(peer);
    bool never_entered = call->number != PLAIT_UNNUMBERED && peer->report.entered < call->number;
    bool has_left = leaving && (ended || never_entered);
    bool seems_gone = (awaited->link == PLAIT_LINK_DIALLING && peer->dial_failed) ||
                      ((ended || awaited->link == PLAIT_LINK_MISSING) && is_known_to_be_gone(peer));
    if (!(has_left || seems_gone) || !depends_on(call, awaited->rank)) continue;
    if (has_left) plait_blame_missing(c->gossip, awaited->rank, c->title.text);
    suspect = awaited->rank;
  }
  if (suspect >= 0 && grace_period_is_over(c))
    plait_blame_missing(c->gossip, suspect, c->title.text);
}

/* ---- The timeout ---- */

static bool is_silent(const plait_gossip *gossip, int32_t rank, const void *context) {
  const check *c = context;
  const plait_peer_state *peer = plait_gossip_peer(gossip, rank);
  if (rank == gossip->rank || plait_peer_is_absent(peer)) return false;
  return peer->report.version == 0 ||
         peer->report_time < c->stall->asked_all - 2 * PLAIT_RECENT_REPORT;
}

static const char *if_behind(const plait_gossip *gossip, int32_t rank, const void *context) {
  const check *c = context;
  if (c->call->number == PLAIT_UNNUMBERED) return NULL;
  if (is_silent(gossip, rank, c)) return "has stopped, or never entered it";
  return plait_gossip_peer(gossip, rank)->report.entered < c->call->number ? "never entered it"
                                                                           : NULL;
}

/* A rank that is busy in an earlier call is most likely waiting for the same rank as this one. */
static const char *if_behind_and_idle(const plait_gossip *gossip, int32_t rank,
                                      const void *context) {
  bool waits_too = !is_silent(gossip, rank, context) &&
                   (plait_gossip_peer(gossip, rank)->report.flags & PLAIT_REPORT_BUSY);
  return waits_too ? NULL : if_behind(gossip, rank, context);
}

static const char *if_awaited(const plait_gossip *gossip, int32_t rank, const void *context) {
  const check *c = context;
  for (int32_t i = 0; i < c->call->awaited_count; i++)
    if (c->call->awaited[i].rank == rank && !c->call->awaited[i].untimed)
      return is_silent(gossip, rank, c) ? "has stopped" : "has not done its part";
  return NULL;
}

static void check_timeout(check *c, plait_time timeout) {
  plait_gossip *gossip = c->gossip;
  plait_stall *stall = c->stall;
  if (stall->asked_all == 0) {
    if (!is_due(c, stall->since + PLAIT_MAX(timeout - ANSWER_TIME, timeout / 2))) return;
    stall->asked_all = c->now;
    plait_gossip_publish(gossip, PLAIT_REPORT_ASKS_ALL, plait_call_history_entered(gossip->history),
                         c->now);
  }
  if (is_due(c, stall->asked_all + ANSWER_TIME / 2))
    plait_gossip_contact_silent(gossip, is_silent, c);
  if (!is_due(c, stall->since + timeout)) return;
  /* This also lets a rank that was itself stopped hear what happened before it blames anybody. */
  for (int32_t rank = 0; rank < gossip->size; rank++)
    if (is_silent(gossip, rank, c) && !is_due(c, stall->asked_all + ANSWER_TIME)) return;
  const char *title = c->title.text;
  if (!plait_blame_timeout(gossip, title, timeout, if_behind_and_idle, c) &&
      !plait_blame_timeout(gossip, title, timeout, if_behind, c) &&
      !plait_blame_timeout(gossip, title, timeout, if_awaited, c))
    plait_blame_timeout_on(gossip, title, timeout, -1);
}

static bool has_ended_link(const plait_stalled_call *call) {
  for (int32_t i = 0; i < call->awaited_count; i++)
    if (call->awaited[i].link == PLAIT_LINK_ENDED) return true;
  return false;
}

bool plait_watchdog_check(const plait_watchdog *watchdog, plait_stall *stall,
                          const plait_stalled_call *call, plait_time timeout, plait_time now,
                          plait_time *next_check) {
  PLAIT_ASSERT(stall->since > 0);
  plait_gossip *gossip = watchdog->gossip;
  check c = {gossip, stall, call, call->title, now, PLAIT_NEVER};
  plait_signature signature;
  if (plait_call_history_find(gossip->history, call->number, &signature))
    c.title = plait_signature_title(&signature);

  if (!plait_gossip_has_error(gossip)) report_stall(&c, watchdog->mismatch);
  plait_time tracing_until = plait_mismatch_pending_until(watchdog->mismatch, now);
  if (tracing_until) {
    is_due(&c, tracing_until);
  } else {
    if (!plait_gossip_has_error(gossip)) check_for_missing_ranks(&c);
    if (!plait_gossip_has_error(gossip)) check_for_resets(&c);
    if (!plait_gossip_has_error(gossip)) check_timeout(&c, timeout);
  }
  /* A call from before the error's cause gets a grace period, as its data may be on the way. */
  bool must_end = plait_gossip_has_error(gossip) &&
                  (call->number > plait_sticky_error_last_valid_call(gossip->error) ||
                   has_ended_link(call) || grace_period_is_over(&c));
  *next_check = c.next_check;
  return must_end;
}
