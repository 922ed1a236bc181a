/* Traces a difference between two ranks' calls back to its origin. */
#include "control/mismatch.h"

#include <stdio.h>

static void raise_between(plait_gossip *gossip, uint64_t number, int32_t rank,
                          const plait_signature *call, int32_t other_rank,
                          const plait_signature *other_call, const char *difference) {
  char message[PLAIT_ERROR_CAPACITY];
  (void)snprintf(message, sizeof message, "the ranks disagree: %s made %s, but %s made %s%s",
                 plait_gossip_rank_name(gossip, rank).text, plait_signature_describe(call).text,
                 plait_gossip_rank_name(gossip, other_rank).text,
                 plait_signature_describe(other_call).text, difference);
  uint64_t last_valid_call = PLAIT_MIN(number - 1, plait_call_history_completed(gossip->history));
  plait_gossip_set_error(gossip, PLAIT_ERR_MISMATCH, last_valid_call, message);
}

static void raise_mismatch(const plait_mismatch *mismatch) {
  raise_between(mismatch->gossip, mismatch->number, mismatch->peer, &mismatch->theirs,
                mismatch->gossip->rank, &mismatch->ours,
                plait_signature_hidden_difference(&mismatch->theirs, &mismatch->ours));
}

void plait_mismatch_of_lists(const plait_mismatch *mismatch, const plait_signature *call,
                             int32_t rank, int32_t other_rank) {
  plait_gossip *gossip = mismatch->gossip;
  if (plait_gossip_has_error(gossip)) return;
  raise_between(gossip, plait_call_history_entered(gossip->history), rank, call, other_rank, call,
                PLAIT_LISTS_DISAGREE);
}

static void trace_back(plait_mismatch *mismatch, int32_t peer, const plait_signature *theirs,
                       const plait_signature *ours, uint64_t number) {
  plait_gossip *gossip = mismatch->gossip;
  bool same_number = theirs->number == ours->number;
  bool is_origin = same_number && theirs->history == ours->history;
  uint64_t to_publish = same_number && !is_origin ? number - 1 : number;
  if (plait_gossip_has_error(gossip) ||
      (!is_origin && mismatch->number && mismatch->published <= to_publish))
    return;
  *mismatch =
      (plait_mismatch){gossip, peer, number, to_publish, *theirs, *ours, mismatch->deadline};
  plait_signature earlier;
  if (is_origin || !plait_call_history_find(gossip->history, to_publish, &earlier))
    raise_mismatch(mismatch);
  else
    plait_gossip_publish(gossip, 0, to_publish,
                         plait_gossip_peer(gossip, gossip->rank)->report_time);
}

void plait_mismatch_found(plait_mismatch *mismatch, int32_t peer, const plait_signature *theirs,
                          const plait_signature *ours) {
  /* A message that is left over from an earlier call is compared with that call. */
  const plait_call_history *history = mismatch->gossip->history;
  uint64_t number = plait_call_history_entered(history), behind = ours->number - theirs->number;
  plait_signature earlier;
  if (behind > 0 && behind < number && plait_call_history_find(history, number - behind, &earlier))
    trace_back(mismatch, peer, theirs, &earlier, number - behind);
  else
    trace_back(mismatch, peer, theirs, ours, number);
}

void plait_mismatch_check_report(plait_mismatch *mismatch, int32_t peer) {
  const plait_report *report = &plait_gossip_peer(mismatch->gossip, peer)->report;
  plait_signature ours;
  if (plait_call_history_find(mismatch->gossip->history, report->number, &ours) &&
      !plait_signature_matches(&ours, &report->call))
    trace_back(mismatch, peer, &report->call, &ours, report->number);
}

void plait_mismatch_check_reports(plait_mismatch *mismatch) {
  for (int32_t rank = 0; rank < mismatch->gossip->size; rank++)
    plait_mismatch_check_report(mismatch, rank);
}

plait_time plait_mismatch_pending_until(plait_mismatch *mismatch, plait_time now) {
  if (mismatch->number == 0 || plait_gossip_has_error(mismatch->gossip)) return 0;
  if (mismatch->deadline == 0) mismatch->deadline = now + PLAIT_GRACE_PERIOD;
  if (now < mismatch->deadline &&
      !plait_peer_is_absent(plait_gossip_peer(mismatch->gossip, mismatch->peer)))
    return mismatch->deadline;
  raise_mismatch(mismatch);
  return 0;
}
