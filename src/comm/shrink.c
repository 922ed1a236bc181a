/* Makes a communicator of the ranks that the control plane agrees have survived. */
#include "comm/shrink.h"

#include <stdlib.h>

#include "base/running_time.h"
#include "comm/lifecycle.h"

static plait_status await_state(plait_comm *failed, plait_time timeout,
                                plait_consensus_state wanted) {
  plait_time began = plait_running_time();
  for (;;) {
    plait_consensus_state state =
        plait_control_shrink_step(&failed->control, timeout, plait_running_time());
    if (state == wanted) return PLAIT_OK;
    if (state == PLAIT_CONSENSUS_LEFT_OUT)
      return plait_fail(PLAIT_ERR_PEER_LOST,
                        "%s was left out: the other ranks took it for lost, and went on without it",
                        plait_control_own_name(&failed->control).text);
    if (!plait_comm_pause(failed, began))
      return plait_fail(PLAIT_ERR_ABORTED, "plait_comm_shrink was interrupted");
  }
}

static plait_status open_survivors(plait_comm *failed, plait_comm **survivors) {
  int32_t *members = malloc((size_t)failed->size * sizeof *members);
  int32_t size = members ? plait_control_shrink_survivors(&failed->control, members) : 0;
  uint64_t id = plait_hash(failed->id, 1);
  for (int32_t rank = 0; rank < size; rank++) {
    members[rank] = failed->members[members[rank]];
    id = plait_hash(id, (uint64_t)members[rank]);
  }
  return plait_comm_open(failed->context, id, members, size,
                         plait_control_timeout(&failed->control), survivors);
}

plait_status plait_comm_make_survivors(plait_comm *failed, plait_time timeout, plait_comm **made) {
  if (!plait_control_shrink_join(&failed->control, plait_running_time()))
    return plait_fail(PLAIT_ERR_ARGUMENT,
                      "this communicator has been shrunk already; shrink the one that came of it");
  plait_comm *survivors = NULL;
  plait_status status = await_state(failed, timeout, PLAIT_CONSENSUS_DECIDED);
  if (status == PLAIT_OK) status = open_survivors(failed, &survivors);
  if (status == PLAIT_OK) {
    plait_control_shrink_confirm(&failed->control, plait_running_time());
    status = await_state(failed, timeout, PLAIT_CONSENSUS_CONFIRMED);
  }
  if (status != PLAIT_OK) {
    plait_comm_discard(survivors);
    return status;
  }
  /* The survivors are agreed. What has gone wrong since is the new communicator's failure, so that
   * all of them meet again in its shrink. */
  for (int32_t rank = 0; rank < survivors->size; rank++)
    if (plait_control_shrink_has_lost(&failed->control, failed->rank_of[survivors->members[rank]]))
      plait_control_peer_died(&survivors->control, rank);
  (void)plait_comm_await_neighbours(survivors, timeout);
  *made = survivors;
  return PLAIT_OK;
}

int32_t plait_comm_count_survivors(plait_comm *ballot, plait_time timeout) {
  plait_control *control = &ballot->control;
  plait_control_shrink_make_vote(control);
  plait_control_shrink_join(control, plait_running_time());
  if (await_state(ballot, timeout, PLAIT_CONSENSUS_DECIDED) != PLAIT_OK) return 0;
  plait_control_shrink_confirm(control, plait_running_time());
  if (await_state(ballot, timeout, PLAIT_CONSENSUS_CONFIRMED) != PLAIT_OK) return 0;
  return plait_control_shrink_survivors(control, NULL);
}
