/* Finds the two calls at which ranks parted. A difference may first show at a later call, through
 * its number or its history. A rank then floods its own earlier call, and whoever differs on that
 * one goes further back, until the calls differ in themselves. */
#include <stdio.h>

#include "control/gossip.h"

static void raise_dispute(plait_monitor *monitor) {
  const plait_dispute *d = &monitor->dispute;
  char message[PLAIT_ERROR_CAPACITY];
  (void)snprintf(
      message, sizeof message, "the ranks disagree: %s made %s, but %s made %s%s",
      plait_monitor_name(monitor, d->rank).text, plait_signature_describe(&d->theirs).text,
      plait_monitor_name(monitor, monitor->rank).text, plait_signature_describe(&d->ours).text,
      plait_signature_hidden_difference(&d->theirs, &d->ours));
  uint64_t completed = monitor->ledger.completed;
  plait_gossip_fail(monitor, PLAIT_ERR_MISMATCH, PLAIT_MIN(d->number - 1, completed), message, -1);
}

static void dispute(plait_monitor *monitor, int32_t rank, const plait_signature *theirs,
                    const plait_signature *ours, uint64_t number) {
  bool same_call = theirs->number == ours->number;
  bool parted_here = same_call && theirs->history == ours->history;
  uint64_t suspect = same_call && !parted_here ? number - 1 : number;
  plait_dispute *d = &monitor->dispute;
  if (monitor->cause != PLAIT_OK || (!parted_here && d->number && d->suspect <= suspect)) return;
  *d = (plait_dispute){rank, number, suspect, *theirs, *ours, d->deadline};
  plait_signature earlier;
  if (parted_here || !plait_ledger_find(&monitor->ledger, suspect, &earlier))
    raise_dispute(monitor);
  else
    plait_gossip_publish(monitor, 0, suspect, monitor->peers[monitor->rank].heard);
}

void plait_monitor_mismatch(plait_monitor *monitor, int32_t rank, const plait_signature *theirs,
                            const plait_signature *ours) {
  plait_monitor_lock(monitor);
  /* A message that is left over from an earlier call is compared with that call. */
  uint64_t number = monitor->ledger.entered, behind = ours->number - theirs->number;
  plait_signature earlier;
  if (behind > 0 && behind < number &&
      plait_ledger_find(&monitor->ledger, number - behind, &earlier))
    dispute(monitor, rank, theirs, &earlier, number - behind);
  else
    dispute(monitor, rank, theirs, ours, number);
  plait_monitor_unlock(monitor);
}

void plait_mismatch_compare(plait_monitor *monitor, int32_t rank) {
  const plait_report *report = &monitor->peers[rank].report;
  plait_signature ours;
  if (plait_ledger_find(&monitor->ledger, report->number, &ours) &&
      !plait_signature_equal(&ours, &report->call))
    dispute(monitor, rank, &report->call, &ours, report->number);
}

bool plait_mismatch_pending(plait_monitor *monitor, plait_time now) {
  plait_dispute *d = &monitor->dispute;
  if (d->number == 0 || monitor->cause != PLAIT_OK) return false;
  if (d->deadline == 0) d->deadline = now + PLAIT_GRACE;
  if (now < d->deadline && !plait_peer_is_absent(&monitor->peers[d->rank])) return true;
  raise_dispute(monitor);
  return false;
}
