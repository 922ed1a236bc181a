/* The public functions that make, end and steer communicators. */
#include "api/entry.h"

plait_status plait_comm_create(const plait_config *config, plait_comm **comm) {
  if (!comm) return plait_fail(PLAIT_ERR_ARGUMENT, "plait_comm_create: comm is NULL");
  *comm = NULL;
  return plait_comm_open_job(config, NULL, comm);
}

plait_status plait_comm_destroy(plait_comm *comm) {
  if (!comm) return PLAIT_OK;
  plait_status status = plait_enter(comm, __func__, true);
  return status == PLAIT_OK ? plait_comm_close(comm) : status;
}

plait_status plait_comm_split(plait_comm *comm, int32_t color, int32_t key, plait_comm **group) {
  if (group) *group = NULL;
  plait_status status = plait_enter_collective(comm, __func__, true);
  if (status != PLAIT_OK) return status;
  if (group) return plait_comm_make_group(comm, color, key, group);
  plait_skip_call(comm);
  return plait_fail(PLAIT_ERR_ARGUMENT, "plait_comm_split: group is NULL");
}

plait_status plait_comm_shrink(plait_comm *failed, plait_comm **survivors) {
  if (!survivors) return plait_fail(PLAIT_ERR_ARGUMENT, "plait_comm_shrink: survivors is NULL");
  *survivors = NULL;
  plait_status status = plait_enter(failed, __func__, true);
  return status == PLAIT_OK ? plait_comm_make_survivors(failed, survivors) : status;
}

void plait_comm_abort(plait_comm *comm) {
  if (!comm || plait_is_inherited(comm)) return;
  plait_monitor_fail(&comm->monitor, PLAIT_ERR_ABORTED, "%s aborted the communicator",
                     plait_monitor_name(&comm->monitor, comm->rank).text);
}

plait_status plait_comm_set_timeout(plait_comm *comm, double seconds) {
  plait_status status = plait_enter(comm, __func__, false);
  if (status != PLAIT_OK) return status;
  if (!(seconds > 0))
    return plait_fail(PLAIT_ERR_ARGUMENT, "%s: seconds is %g, but a timeout must be above 0",
                      __func__, seconds);
  comm->monitor.timeout = plait_time_from_seconds(seconds);
  plait_lane_ring(comm->sequence.lane);
  plait_lane_ring(comm->mailbox.lane);
  return PLAIT_OK;
}
