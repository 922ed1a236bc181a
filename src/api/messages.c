/* The public send and receives. */
#include "api/entry.h"

static plait_status check(const plait_comm *comm, const DLTensor *tensor, bool names_peer,
                          plait_request *request) {
  const plait_postal_call *call = &request->postal;
  if (names_peer && (call->peer < 0 || call->peer >= comm->size))
    return plait_fail(PLAIT_ERR_ARGUMENT, "%s is rank %d, but the ranks are 0 to %d",
                      call->sends ? "to" : "from", call->peer, comm->size - 1);
  return plait_view_init(request->views, tensor, call->sends ? "in" : "out", !call->sends);
}

static plait_status issue(plait_comm *comm, const char *function, const DLTensor *tensor,
                          bool names_peer, plait_postal_call call, plait_request **handle) {
  if (handle) *handle = NULL;
  plait_status status = plait_enter(comm, function, !handle);
  if (status != PLAIT_OK) return status;
  if (plait_monitor_forbids(&comm->monitor, PLAIT_UNNUMBERED))
    return plait_monitor_report(&comm->monitor);

  plait_request local, *request = plait_request_make(&local, handle);
  if (request) request->postal = call;
  status = request ? check(comm, tensor, names_peer, request) : plait_fail_memory("a request");
  if (status != PLAIT_OK) plait_error_set("%s: %s", function, plait_last_error());
  return plait_request_issue(comm->mailbox.lane, request, status, handle);
}

plait_status plait_send(plait_comm *comm, const DLTensor *in, int32_t to, int32_t tag,
                        plait_request **request) {
  return issue(comm, __func__, in, true, (plait_postal_call){.sends = true, .peer = to, .tag = tag},
               request);
}

plait_status plait_recv(plait_comm *comm, const DLTensor *out, int32_t from, int32_t tag,
                        plait_request **request) {
  return issue(comm, __func__, out, true, (plait_postal_call){.peer = from, .tag = tag}, request);
}

plait_status plait_recv_any(plait_comm *comm, const DLTensor *out, int32_t *from, int32_t tag,
                            plait_request **request) {
  return issue(comm, __func__, out, false,
               (plait_postal_call){.peer = PLAIT_ANY_RANK, .tag = tag, .sender = from}, request);
}
