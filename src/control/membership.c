/* The control plane's part in creating and destroying a communicator. */
#include "control/membership.h"

#include "control/blame.h"

/* How long a rank that has failed still tries to deliver what it had sent. */
#define DELIVERY_AFTER_ERROR PLAIT_SECOND
#define LONGEST_ASK_INTERVAL (250 * PLAIT_MILLISECOND)

/* ---- Joining ---- */

static const char *if_no_hello(const plait_gossip *gossip, int32_t rank, const void *context) {
  (void)context;
  const plait_peer_state *peer = plait_gossip_peer(gossip, rank);
  return peer->hello_expected && !plait_peer_is_absent(peer) ? "does not answer" : NULL;
}

bool plait_membership_join(plait_gossip *gossip, plait_time began, plait_time timeout,
                           plait_time now, plait_status *status) {
  static const char title[] = "creating the communicator";
  plait_gossip_start(gossip);
  const char *reason = NULL;
  int32_t unreachable = plait_gossip_first_unreachable(gossip, &reason);
  bool lacks_neighbour = unreachable >= 0 && plait_gossip_peer(gossip, unreachable)->hello_expected;
  if (lacks_neighbour) plait_blame_missing(gossip, unreachable, title);
  bool waits = false;
  for (int32_t rank = 0; rank < gossip->size && !waits; rank++)
    waits = if_no_hello(gossip, rank, NULL) != NULL;
  if (waits && now - began >= timeout)
    plait_blame_timeout(gossip, title, timeout, if_no_hello, NULL);
  /* An error that a quicker rank raised after its own creation belongs to this rank's first call,
   * so the hellos get a grace period. */
  bool fails = lacks_neighbour ||
               (waits && plait_gossip_has_error(gossip) && now - began >= PLAIT_GRACE_PERIOD);
  *status = fails ? plait_fail(plait_sticky_error_recorded(gossip->error), "%s",
                               plait_sticky_error_message(gossip->error))
                  : PLAIT_OK;
  plait_gossip_set_creating(gossip, waits && !fails);
  return fails || !waits;
}

/* ---- Leaving ---- */

static const char *if_not_entered(const plait_gossip *gossip, int32_t rank, const void *context) {
  (void)context;
  const plait_peer_state *peer = plait_gossip_peer(gossip, rank);
  if (rank == gossip->rank || (peer->state & PLAIT_PEER_OUT)) return NULL;
  return peer->report.entered < plait_call_history_unconfirmed(gossip->history) ? "never entered it"
                                                                                : NULL;
}

/* Whether some rank may still make a call that differs from this rank's last ones. */
static bool awaits_confirmation(plait_gossip *gossip, plait_mismatch *mismatch, const char *title,
                                plait_time now) {
  plait_mismatch_check_reports(mismatch);
  if (plait_mismatch_pending_until(mismatch, now)) return true;
  bool awaits = false;
  for (int32_t rank = 0; rank < gossip->size; rank++) {
    if (!if_not_entered(gossip, rank, NULL)) continue;
    if (plait_peer_is_leaving(plait_gossip_peer(gossip, rank)))
      plait_blame_missing(gossip, rank, title);
    awaits = true;
  }
  return awaits;
}

static void ask_who_entered(plait_gossip *gossip, plait_departure *departure, plait_time now) {
  if (now < departure->next_ask) return;
  plait_time interval = PLAIT_MIN(now - departure->began + PLAIT_MILLISECOND, LONGEST_ASK_INTERVAL);
  /* The answers to another rank's question reach this one too. */
  if (departure->next_ask == 0 || !plait_gossip_heard_ask(gossip, now - interval))
    plait_gossip_publish(gossip, PLAIT_REPORT_LEAVING | PLAIT_REPORT_ASKS_CHANGED,
                         plait_call_history_unconfirmed(gossip->history), now);
  departure->next_ask = now + interval;
}

bool plait_membership_leave(plait_gossip *gossip, plait_mismatch *mismatch,
                            plait_departure *departure, plait_time timeout, plait_time now,
                            plait_status *status) {
  const plait_sticky_error *error = gossip->error;
  uint64_t unconfirmed = plait_call_history_unconfirmed(gossip->history);
  plait_signature last = {0};
  plait_call_text title = {"the last call"};
  if (plait_call_history_find(gossip->history, unconfirmed, &last))
    title = plait_signature_title(&last);

  bool had_error = plait_gossip_has_error(gossip);
  bool waits = awaits_confirmation(gossip, mismatch, title.text, now) || !departure->delivered;
  if (waits && now - departure->began >= timeout &&
      !plait_blame_timeout(gossip, title.text, timeout, if_not_entered, NULL))
    plait_raise_error(gossip, PLAIT_ERR_TIMEOUT, "%s timed out delivering what it had sent",
                      plait_gossip_rank_name(gossip, gossip->rank).text);
  plait_status recorded = plait_sticky_error_recorded(error);
  bool concerns_this_rank =
      recorded == PLAIT_ERR_MISMATCH ||
      (waits && (!had_error || plait_sticky_error_last_valid_call(error) < unconfirmed));
  if (recorded != PLAIT_OK)
    waits = !departure->delivered && had_error && now - departure->began < DELIVERY_AFTER_ERROR;

  if (waits) {
    ask_who_entered(gossip, departure, now);
    return false;
  }
  plait_gossip_publish(gossip, PLAIT_REPORT_LEFT, plait_call_history_entered(gossip->history), now);
  *status = concerns_this_rank && !plait_sticky_error_is_reported(error) ? recorded : PLAIT_OK;
  if (*status != PLAIT_OK) plait_error_set("%s", plait_sticky_error_message(error));
  return true;
}
