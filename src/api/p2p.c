/* The public send, receives and probe. */
#include <stdlib.h>

#include "api/entry.h"
#include "tensor/check.h"
#include "tensor/overlap.h"

/* What a function takes as the other rank. */
typedef enum { A_RANK, A_RANK_OR_ANY_SOURCE } rank_argument;

static inline plait_status check(const plait_comm *comm, const char *function,
                                 const DLTensor *tensor, rank_argument allowed,
                                 plait_p2p_request *request) {
  const plait_p2p_call *call = &request->call;
  bool sends = call->kind == PLAIT_SEND;
  if ((call->rank < 0 || call->rank >= comm->size) &&
      (call->rank != PLAIT_ANY_SOURCE || allowed == A_RANK))
    return plait_fail(PLAIT_ERR_ARGUMENT, "%s: %s is rank %d, but the ranks are 0 to %d", function,
                      sends ? "to" : "from", call->rank, comm->size - 1);
  if (call->kind != PLAIT_PROBE) {
    plait_status status = plait_view_init(&request->view, tensor, sends ? "in" : "out", !sends);
    if (status != PLAIT_OK) return plait_fail(status, "%s: %s", function, plait_last_error());
  }
  if (sends || call->kind == PLAIT_RECV) return PLAIT_OK;
  return plait_check_struct(function, "info", call->info, sizeof *call->info);
}

/* Room for all the dimensions that a view can have would take malloc off its quickest path. */
static size_t request_bytes(const DLTensor *tensor) {
  size_t dimensions = tensor && tensor->ndim > 0 ? (size_t)tensor->ndim : 0;
  return offsetof(plait_p2p_request, view.dimensions) +
         PLAIT_MIN(dimensions, (size_t)PLAIT_MAX_DIMENSIONS) * sizeof(plait_dimension);
}

static inline plait_status enter(plait_comm *comm, const char *function, plait_request **handle) {
  if (handle) *handle = NULL;
  plait_status status = plait_enter(comm, function, !handle);
  if (status != PLAIT_OK || plait_sticky_error_status(&comm->control.error) == PLAIT_OK)
    return status;
  return plait_sticky_error_report(&comm->control.error);
}

static inline __attribute__((always_inline)) plait_status issue(
    plait_comm *comm, const char *function, const DLTensor *tensor, rank_argument allowed,
    plait_p2p_call call, plait_request **handle) {
  plait_time timeout = plait_take_next_timeout();
  plait_status status = enter(comm, function, handle);
  if (status != PLAIT_OK) return status;

  plait_p2p_request on_stack, *request = handle ? malloc(request_bytes(tensor)) : &on_stack;
  if (!request) return plait_fail(PLAIT_ERR_NO_MEMORY, "%s: out of memory for a request", function);
  plait_request_prepare(&request->request, timeout, handle);
  request->call = call;
  status = check(comm, function, tensor, allowed, request);
  return plait_request_issue(comm->p2p.queue, &request->request, status, handle);
}

#define ISSUE(tensor, allowed, ...) \
  issue(comm, __func__, tensor, allowed, (plait_p2p_call){.tag = tag, .kind = __VA_ARGS__}, request)

plait_status plait_send(plait_comm *comm, const DLTensor *in, int32_t to, int32_t tag,
                        plait_request **request) {
  return ISSUE(in, A_RANK, PLAIT_SEND, .rank = to);
}

plait_status plait_recv(plait_comm *comm, const DLTensor *out, int32_t from, int32_t tag,
                        plait_request **request) {
  return ISSUE(out, A_RANK, PLAIT_RECV, .rank = from);
}

plait_status plait_recv_any(plait_comm *comm, const DLTensor *out, int32_t *from, int32_t tag,
                            plait_request **request) {
  return ISSUE(out, A_RANK_OR_ANY_SOURCE, PLAIT_RECV, .rank = PLAIT_ANY_SOURCE, .sender = from);
}

plait_status plait_recv_up_to(plait_comm *comm, const DLTensor *out, int32_t from, int32_t tag,
                              plait_message_info *info, plait_request **request) {
  return ISSUE(out, A_RANK_OR_ANY_SOURCE, PLAIT_RECV_UP_TO, .rank = from, .info = info);
}

plait_status plait_probe(plait_comm *comm, int32_t from, int32_t tag, plait_message_info *info,
                         plait_request **request) {
  return ISSUE(NULL, A_RANK_OR_ANY_SOURCE, PLAIT_PROBE, .rank = from, .info = info);
}

plait_status plait_sendrecv(plait_comm *comm, const DLTensor *in, int32_t to, int32_t send_tag,
                            const DLTensor *out, int32_t from, int32_t recv_tag, int32_t *sender,
                            plait_request **request) {
  plait_time timeout = plait_take_next_timeout();
  plait_status status = enter(comm, __func__, request);
  if (status != PLAIT_OK) return status;

  plait_sendrecv_request on_stack, *both = request ? malloc(sizeof *both) : &on_stack;
  if (!both) return plait_fail(PLAIT_ERR_NO_MEMORY, "%s: out of memory for a request", __func__);
  plait_request_prepare(&both->receive.request, timeout, request);
  both->send.call = (plait_p2p_call){.kind = PLAIT_SEND, .rank = to, .tag = send_tag};
  both->receive.call =
      (plait_p2p_call){.kind = PLAIT_RECV, .rank = from, .tag = recv_tag, .sender = sender};
  plait_sendrecv_request_join(both);
  status = check(comm, __func__, in, A_RANK, &both->send);
  if (status == PLAIT_OK) status = check(comm, __func__, out, A_RANK_OR_ANY_SOURCE, &both->receive);
  if (status == PLAIT_OK && plait_views_share_memory(&both->send.view, &both->receive.view))
    status = plait_fail(PLAIT_ERR_ARGUMENT, "%s: in and out overlap", __func__);
  return plait_request_issue(comm->p2p.queue, &both->receive.request, status, request);
}
