/* Decides what becomes of a call that makes no progress. It shows the others its signature, so that
 * ranks that chose different algorithms find their mismatch, and shortly before the timeout it
 * calls the roll, to learn who never came. */
#include "control/gossip.h"

#define FIRST_NOTICE (100 * PLAIT_MILLISECOND)
#define TURNS (25 * PLAIT_MILLISECOND)
#define LONGEST_SILENCE (2 * PLAIT_SECOND)
#define ROLL_CALL_TIME (500 * PLAIT_MILLISECOND)

typedef struct {
  plait_monitor *monitor;
  plait_stall *stall;
  const plait_stalled_call *call;
  plait_call_text title;
  plait_time now, again;
} review;

static bool is_due(review *r, plait_time time) {
  if (r->now < time) r->again = PLAIT_MIN(r->again, time);
  return r->now >= time;
}

static bool grace_is_over(review *r) {
  if (r->stall->suspected == 0) r->stall->suspected = r->now;
  return is_due(r, r->stall->suspected + PLAIT_GRACE);
}

static bool has_ended_link(const plait_stalled_call *call) {
  for (int32_t i = 0; i < call->awaited_count; i++)
    if (call->awaited[i].link == PLAIT_LINK_ENDED) return true;
  return false;
}

/* Some other rank, if all of them are gone; otherwise -1. */
static int32_t last_to_leave(const plait_monitor *monitor) {
  int32_t last = -1;
  for (int32_t rank = 0; rank < monitor->size; rank++) {
    if (rank == monitor->rank) continue;
    if (!plait_peer_is_absent(&monitor->peers[rank])) return -1;
    last = rank;
  }
  return last;
}

/* A closed link may be a bystander's, who gave up because of another rank, and a link that is
 * missing may be on its way. So unless a goodbye settles it, the control plane gets a moment. */
static void look_for_missing(review *r) {
  const plait_stalled_call *call = r->call;
  int32_t suspect = call->any_rank ? last_to_leave(r->monitor) : -1;
  for (int32_t i = 0; i < call->awaited_count; i++) {
    const plait_awaited *awaited = &call->awaited[i];
    const plait_peer *peer = &r->monitor->peers[awaited->rank];
    bool ended = awaited->link == PLAIT_LINK_ENDED, leaving = plait_peer_is_leaving(peer);
    bool left_before = call->number != PLAIT_UNNUMBERED && peer->report.entered < call->number;
    if (leaving && (ended || left_before))
      plait_failure_missing(r->monitor, awaited->rank, r->title.text);
    if (ended || (awaited->link == PLAIT_LINK_DIALLED && peer->refused) ||
        (awaited->link == PLAIT_LINK_MISSING && (leaving || plait_peer_is_absent(peer))))
      suspect = awaited->rank;
  }
  if (suspect >= 0 && grace_is_over(r)) plait_failure_missing(r->monitor, suspect, r->title.text);
}

/* A rank that makes no send or receive leaves its links alone, and they may hold less than the
 * senders' allowance. */
static void nudge_receivers(const review *r) {
  for (int32_t i = 0; r->call->number == PLAIT_UNNUMBERED && i < r->call->awaited_count; i++)
    if (r->call->awaited[i].link == PLAIT_LINK_FULL)
      plait_gossip_nudge(r->monitor, r->call->awaited[i].rank);
}

static void give_notice(review *r) {
  plait_monitor *monitor = r->monitor;
  plait_stall *stall = r->stall;
  if (r->now >= stall->next_notice) nudge_receivers(r);
  /* Ranks stall together. They speak in turn, or each would flood the job before it heard another.
   */
  if (stall->next_notice == 0)
    stall->next_notice = stall->since + FIRST_NOTICE + TURNS * monitor->rank / monitor->size;
  if (!is_due(r, stall->next_notice)) return;
  for (int32_t rank = 0; rank < monitor->size; rank++) plait_mismatch_compare(monitor, rank);
  uint64_t number = monitor->ledger.entered;
  plait_time interval = PLAIT_MIN(r->now - stall->since, LONGEST_SILENCE);
  /* One notice serves all the ranks that wait in one call. */
  if (monitor->stall_number != number || r->now - monitor->stall_heard >= interval)
    plait_gossip_publish(monitor, PLAIT_REPORT_STALLED, number, r->now);
  stall->next_notice = r->now + interval;
  is_due(r, stall->next_notice);
}

static bool is_silent(const plait_monitor *monitor, int32_t rank, const void *context) {
  const review *r = context;
  const plait_peer *peer = &monitor->peers[rank];
  if (rank == monitor->rank || plait_peer_is_absent(peer)) return false;
  return peer->report.version == 0 || peer->heard < r->stall->roll_call - 2 * PLAIT_FRESH;
}

static const char *behind(const plait_monitor *monitor, int32_t rank, const void *context) {
  const review *r = context;
  if (r->call->number == PLAIT_UNNUMBERED) return NULL;
  if (is_silent(monitor, rank, r)) return "has stopped, or never entered it";
  return monitor->peers[rank].report.entered < r->call->number ? "never entered it" : NULL;
}

/* A rank that is busy in an earlier call is most likely waiting for the same culprit. */
static const char *culprit(const plait_monitor *monitor, int32_t rank, const void *context) {
  bool merely_waits =
      !is_silent(monitor, rank, context) && (monitor->peers[rank].report.flags & PLAIT_REPORT_BUSY);
  return merely_waits ? NULL : behind(monitor, rank, context);
}

static const char *awaited(const plait_monitor *monitor, int32_t rank, const void *context) {
  const review *r = context;
  for (int32_t i = 0; i < r->call->awaited_count; i++)
    if (r->call->awaited[i].rank == rank)
      return is_silent(monitor, rank, r) ? "has stopped" : "has not done its part";
  return NULL;
}

static void watch_the_timeout(review *r) {
  plait_monitor *monitor = r->monitor;
  plait_stall *stall = r->stall;
  plait_time timeout = monitor->timeout;
  if (stall->roll_call == 0) {
    if (!is_due(r, stall->since + PLAIT_MAX(timeout - ROLL_CALL_TIME, timeout / 2))) return;
    stall->roll_call = r->now;
    plait_gossip_publish(monitor, PLAIT_REPORT_ROLL_CALL, monitor->ledger.entered, r->now);
  }
  if (is_due(r, stall->roll_call + ROLL_CALL_TIME / 2))
    plait_gossip_reach_out(monitor, is_silent, r);
  if (!is_due(r, stall->since + timeout)) return;
  /* This also lets a rank that was stopped itself hear what happened before it blames anybody. */
  for (int32_t rank = 0; rank < monitor->size; rank++)
    if (is_silent(monitor, rank, r) && !is_due(r, stall->roll_call + ROLL_CALL_TIME)) return;
  const char *title = r->title.text;
  if (!plait_failure_timeout(monitor, title, culprit, r) &&
      !plait_failure_timeout(monitor, title, behind, r) &&
      !plait_failure_timeout(monitor, title, awaited, r))
    plait_failure_raise(monitor, PLAIT_ERR_TIMEOUT,
                        "%s timed out after %g s without progress (the timeout that the program or "
                        "PLAIT_TIMEOUT set) on %s",
                        title, plait_time_to_seconds(timeout),
                        plait_monitor_name(monitor, monitor->rank).text);
}

bool plait_monitor_supervise(plait_monitor *monitor, plait_stall *stall,
                             const plait_stalled_call *call, plait_time now, plait_time *again) {
  review r = {monitor, stall, call, call->title, now, PLAIT_NEVER};
  plait_signature signature;
  if (plait_ledger_find(&monitor->ledger, call->number, &signature))
    r.title = plait_signature_title(&signature);
  plait_monitor_lock(monitor);
  if (monitor->cause == PLAIT_OK) give_notice(&r);
  if (plait_mismatch_pending(monitor, now)) {
    is_due(&r, monitor->dispute.deadline);
  } else {
    if (monitor->cause == PLAIT_OK) look_for_missing(&r);
    if (monitor->cause == PLAIT_OK) watch_the_timeout(&r);
  }
  bool ends = monitor->cause != PLAIT_OK &&
              (call->number > monitor->spared || has_ended_link(call) || grace_is_over(&r));
  plait_monitor_unlock(monitor);
  *again = r.again;
  return ends;
}
