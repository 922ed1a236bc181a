/* The way from a public call into a lane. */
#include "api/entry.h"

#include <stdlib.h>

plait_status plait_refuse_entry(const plait_comm *comm, const char *function) {
  if (!comm) return plait_fail(PLAIT_ERR_ARGUMENT, "%s: comm is NULL", function);
  if (plait_is_inherited(comm))
    return plait_fail(PLAIT_ERR_ARGUMENT,
                      "%s: the communicator belongs to the process that forked this one", function);
  return plait_fail(PLAIT_ERR_ARGUMENT, "%s: a completion callback must not make a blocking call",
                    function);
}

plait_request *plait_request_make(plait_request *local, plait_request **handle) {
  plait_request *request = handle ? malloc(sizeof *request) : local;
  if (request) plait_request_init(request, handle ? 2 : 0);
  return request;
}

plait_status plait_request_issue(plait_lane *lane, plait_request *request, plait_status checked,
                                 plait_request **handle) {
  if (checked == PLAIT_OK && handle) {
    *handle = request;
    checked = plait_lane_start(lane, request);
    if (checked == PLAIT_OK) return PLAIT_OK;
    *handle = NULL;
  }
  plait_status status = checked == PLAIT_OK ? plait_lane_run(lane, request) : checked;
  if (request && request->arrays) free(request->arrays);
  if (handle) free(request);
  return status;
}

/* It goes through the lane, behind the calls that were issued before it. */
void plait_skip_call(plait_comm *comm) {
  plait_error_text cause = plait_error_keep();
  plait_request *handle = NULL, *request = plait_request_make(NULL, &handle);
  if (request) {
    request->call = (plait_call){.signature.collective = PLAIT_REFUSED};
    plait_request_issue(comm->sequence.lane, request, PLAIT_OK, &handle);
    if (handle) plait_lane_drop(handle);
  } else {
    plait_monitor_fail(&comm->monitor, PLAIT_ERR_NO_MEMORY, "%s is out of memory for requests",
                       plait_monitor_name(&comm->monitor, comm->rank).text);
  }
  plait_error_set("%s", cause.text);
}
