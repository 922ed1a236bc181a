/* The public functions that make, end and steer communicators. */
#include "api/entry.h"
#include "comm/grow.h"
#include "comm/join.h"
#include "comm/lifecycle.h"
#include "comm/shrink.h"
#include "comm/split.h"

plait_status plait_comm_create(const plait_config *config, plait_comm **comm) {
  if (!comm) return plait_fail(PLAIT_ERR_ARGUMENT, "plait_comm_create: comm is NULL");
  *comm = NULL;
  bool joins = false;
  bool has_place =
      config && config->struct_size == sizeof *config && (config->rank != -1 || config->size != -1);
  plait_status status = has_place ? PLAIT_OK : plait_variable_switch("PLAIT_JOIN", &joins);
  if (status != PLAIT_OK) return status;
  return joins ? plait_comm_open_joined(config, comm) : plait_comm_open_world(config, NULL, comm);
}

plait_status plait_comm_join(const plait_config *config, plait_comm **comm) {
  if (!comm) return plait_fail(PLAIT_ERR_ARGUMENT, "plait_comm_join: comm is NULL");
  *comm = NULL;
  return plait_comm_open_joined(config, comm);
}

plait_status plait_comm_grow(plait_comm *comm, double seconds, plait_comm **grown) {
  plait_time timeout = plait_take_next_timeout();
  if (grown) *grown = NULL;
  plait_status status = plait_enter_collective(comm, __func__, true);
  if (status != PLAIT_OK) return status;
  if (grown && seconds >= 0)
    return plait_comm_make_grown(comm, plait_time_from_seconds(seconds), timeout, grown);
  plait_skip_call(comm);
  if (!grown) return plait_fail(PLAIT_ERR_ARGUMENT, "plait_comm_grow: grown is NULL");
  return plait_fail(PLAIT_ERR_ARGUMENT, "plait_comm_grow: seconds is %g, but must be 0 or more",
                    seconds);
}

plait_status plait_comm_destroy(plait_comm *comm) {
  plait_time timeout = plait_take_next_timeout();
  if (!comm) return PLAIT_OK;
  plait_status status = plait_enter(comm, __func__, true);
  if (status != PLAIT_OK) return status;
  return plait_comm_close(comm, timeout);
}

plait_status plait_comm_split(plait_comm *comm, int32_t color, int32_t key, plait_comm **group) {
  plait_time timeout = plait_take_next_timeout();
  if (group) *group = NULL;
  plait_status status = plait_enter_collective(comm, __func__, true);
  if (status != PLAIT_OK) return status;
  if (group) return plait_comm_make_group(comm, color, key, timeout, group);
  plait_skip_call(comm);
  return plait_fail(PLAIT_ERR_ARGUMENT, "plait_comm_split: group is NULL");
}

plait_status plait_comm_shrink(plait_comm *failed, plait_comm **survivors) {
  plait_time timeout = plait_take_next_timeout();
  if (!survivors) return plait_fail(PLAIT_ERR_ARGUMENT, "plait_comm_shrink: survivors is NULL");
  *survivors = NULL;
  plait_status status = plait_enter(failed, __func__, true);
  if (status != PLAIT_OK) return status;
  return plait_comm_make_survivors(failed, plait_control_timeout_of(&failed->control, timeout),
                                   survivors);
}

void plait_comm_abort(plait_comm *comm) {
  if (!comm || plait_is_inherited(comm)) return;
  plait_control_fail(&comm->control, PLAIT_ERR_ABORTED, "%s aborted the communicator",
                     plait_control_own_name(&comm->control).text);
}

plait_status plait_comm_set_timeout(plait_comm *comm, double seconds) {
  plait_time timeout = 0;
  plait_status status = plait_enter(comm, __func__, false);
  if (status == PLAIT_OK) status = plait_timeout_from_seconds(__func__, seconds, &timeout);
  if (status != PLAIT_OK) return status;
  plait_control_set_timeout(&comm->control, timeout);
  plait_work_queue_wake(comm->executor.queue);
  plait_work_queue_wake(comm->p2p.queue);
  return PLAIT_OK;
}
