/* Makes a communicator of the ranks that the control plane agrees have survived. */
#include <stdlib.h>

#include "comm/comm.h"

static plait_status await_agreement(plait_comm *failed, plait_agreement wanted) {
  plait_time began = plait_now();
  for (;;) {
    plait_agreement state = plait_monitor_agree(&failed->monitor, plait_now());
    if (state == wanted) return PLAIT_OK;
    if (state == PLAIT_AGREEMENT_LEFT_OUT)
      return plait_fail(PLAIT_ERR_PEER_LOST,
                        "%s was left out: the other ranks took it for lost, and went on without it",
                        plait_monitor_name(&failed->monitor, failed->rank).text);
    if (!plait_comm_pause(failed, began))
      return plait_fail(PLAIT_ERR_ABORTED, "plait_comm_shrink was interrupted");
  }
}

static plait_status open_survivors(plait_comm *failed, plait_comm **survivors) {
  int32_t *members = malloc((size_t)failed->size * sizeof *members);
  int32_t size = members ? plait_monitor_survivors(&failed->monitor, members) : 0;
  uint64_t id = plait_hash(failed->id, 1);
  for (int32_t rank = 0; rank < size; rank++) {
    members[rank] = failed->members[members[rank]];
    id = plait_hash(id, (uint64_t)members[rank]);
  }
  return plait_comm_open(failed->context, id, members, size, failed->monitor.timeout, survivors);
}

plait_status plait_comm_make_survivors(plait_comm *failed, plait_comm **made) {
  if (!plait_monitor_join(&failed->monitor, plait_now()))
    return plait_fail(PLAIT_ERR_ARGUMENT,
                      "this communicator has been shrunk already; shrink the one that came of it");
  plait_comm *survivors = NULL;
  plait_status status = await_agreement(failed, PLAIT_AGREEMENT_REACHED);
  if (status == PLAIT_OK) status = open_survivors(failed, &survivors);
  if (status == PLAIT_OK) {
    plait_monitor_confirm(&failed->monitor, plait_now());
    status = await_agreement(failed, PLAIT_AGREEMENT_CONFIRMED);
  }
  if (status != PLAIT_OK) {
    plait_comm_discard(survivors);
    return status;
  }
  /* The survivors are agreed. What has gone wrong since is the new communicator's failure, so that
   * all of them meet again in its shrink. */
  for (int32_t rank = 0; rank < survivors->size; rank++)
    if (plait_monitor_lost_meanwhile(&failed->monitor, failed->rank_of[survivors->members[rank]]))
      plait_monitor_died(&survivors->monitor, rank);
  (void)plait_comm_settle(survivors);
  *made = survivors;
  return PLAIT_OK;
}
