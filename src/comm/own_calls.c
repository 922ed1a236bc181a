/* Fills in a request for bytes that need no checking. */
#include "comm/own_calls.h"

#include "progress/caller.h"

static const DLDataType byte_type = {.code = kDLUInt, .bits = 8, .lanes = 1};

static void prepare(plait_own_calls calls, plait_collective collective,
                    plait_coll_request *request) {
  plait_request_init(&request->request, 0);
  request->request.timeout = calls.own_timeout;
  request->call = (plait_call){.signature = {.collective = collective, .detail = calls.detail}};
}

static plait_operand operand_of(plait_view *view, void *bytes, size_t size) {
  plait_view_init_dense(view, bytes, byte_type, size);
  return (plait_operand){.views = view, .view_count = 1};
}

plait_status plait_own_barrier(plait_own_calls calls) {
  plait_coll_request request;
  prepare(calls, PLAIT_BARRIER, &request);
  return plait_caller_run_blocking(calls.comm->executor.queue, &request.request);
}

plait_status plait_own_allgather(plait_own_calls calls, void *all, size_t bytes_each) {
  plait_comm *comm = calls.comm;
  plait_coll_request request;
  prepare(calls, PLAIT_ALLGATHER, &request);
  plait_call *call = &request.call;
  call->in =
      operand_of(&request.views[0], (char *)all + (size_t)comm->rank * bytes_each, bytes_each);
  call->out = operand_of(&request.views[1], all, (size_t)comm->size * bytes_each);
  call->signature.dtype = byte_type;
  call->signature.count = call->longest_block = bytes_each;
  call->in_place = true;
  return plait_caller_run_blocking(comm->executor.queue, &request.request);
}

plait_status plait_own_broadcast(plait_own_calls calls, void *bytes, size_t size) {
  plait_coll_request request;
  prepare(calls, PLAIT_BROADCAST, &request);
  plait_call *call = &request.call;
  *(calls.comm->rank == 0 ? &call->in : &call->out) = operand_of(request.views, bytes, size);
  call->signature.dtype = byte_type;
  call->signature.count = size;
  return plait_caller_run_blocking(calls.comm->executor.queue, &request.request);
}
