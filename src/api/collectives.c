/* The public collectives. Each checks its arguments, which makes a request of them, and gives that
 * to the communicator's collective queue. */
#include <stdlib.h>

#include "api/arguments.h"
#include "api/entry.h"

static plait_status issue(plait_comm *comm, const char *function, const plait_arguments *arguments,
                          plait_request **handle) {
  if (handle) *handle = NULL;
  plait_time timeout = plait_take_next_timeout();
  plait_status status = plait_enter_collective(comm, function, !handle);
  if (status != PLAIT_OK) return status;
  if (plait_comm_next_collective_fails(comm))
    return plait_sticky_error_report(&comm->control.error);

  plait_coll_request on_stack, *request = handle ? malloc(sizeof *request) : &on_stack;
  if (request) plait_request_prepare(&request->request, timeout, handle);
  status =
      request ? plait_arguments_check(comm, arguments, request) : plait_fail_memory("a request");
  if (status != PLAIT_OK) {
    plait_error_set("%s: %s", function, plait_last_error());
    plait_skip_call(comm);
  }
  return request ? plait_request_issue(comm->executor.queue, &request->request, status, handle)
                 : status;
}

#define ISSUE(...) issue(comm, __func__, &(plait_arguments){.collective = __VA_ARGS__}, request)

plait_status plait_barrier(plait_comm *comm, plait_request **request) {
  return ISSUE(PLAIT_BARRIER);
}

plait_status plait_allreduce(plait_comm *comm, const DLTensor *in, const DLTensor *out,
                             const plait_reduction *r, plait_request **request) {
  return ISSUE(PLAIT_ALLREDUCE, .in = in, .out = out, .reduction = r);
}

plait_status plait_allreduce_list(plait_comm *comm, const DLTensor *in, const DLTensor *out,
                                  size_t count, const plait_reduction *r, plait_request **request) {
  return ISSUE(PLAIT_ALLREDUCE, .in = in, .out = out, .reduction = r, .listed = true,
               .list_length = count);
}

plait_status plait_reduce(plait_comm *comm, const DLTensor *in, const DLTensor *out,
                          const plait_reduction *r, int32_t root, plait_request **request) {
  return ISSUE(PLAIT_REDUCE, .in = in, .out = out, .reduction = r, .root = root);
}

plait_status plait_scan(plait_comm *comm, const DLTensor *in, const DLTensor *out,
                        const plait_reduction *r, plait_request **request) {
  return ISSUE(PLAIT_SCAN, .in = in, .out = out, .reduction = r);
}

plait_status plait_exscan(plait_comm *comm, const DLTensor *in, const DLTensor *out,
                          const plait_reduction *r, plait_request **request) {
  return ISSUE(PLAIT_EXSCAN, .in = in, .out = out, .reduction = r);
}

plait_status plait_broadcast(plait_comm *comm, const DLTensor *tensor, int32_t root,
                             plait_request **request) {
  return ISSUE(PLAIT_BROADCAST, .in = tensor, .out = tensor, .root = root);
}

plait_status plait_allgather(plait_comm *comm, const DLTensor *in, const DLTensor *out,
                             plait_request **request) {
  return ISSUE(PLAIT_ALLGATHER, .in = in, .out = out);
}

plait_status plait_allgatherv(plait_comm *comm, const DLTensor *in, const DLTensor *out,
                              const int64_t *counts, plait_request **request) {
  return ISSUE(PLAIT_ALLGATHER, .in = in, .out = out, .uneven = true, .in_counts = counts);
}

plait_status plait_reduce_scatter(plait_comm *comm, const DLTensor *in, const DLTensor *out,
                                  const plait_reduction *r, plait_request **request) {
  return ISSUE(PLAIT_REDUCE_SCATTER, .in = in, .out = out, .reduction = r);
}

plait_status plait_reduce_scatterv(plait_comm *comm, const DLTensor *in, const DLTensor *out,
                                   const int64_t *counts, const plait_reduction *r,
                                   plait_request **request) {
  return ISSUE(PLAIT_REDUCE_SCATTER, .in = in, .out = out, .reduction = r, .uneven = true,
               .in_counts = counts);
}

plait_status plait_alltoall(plait_comm *comm, const DLTensor *in, const DLTensor *out,
                            plait_request **request) {
  return ISSUE(PLAIT_ALLTOALL, .in = in, .out = out);
}

plait_status plait_alltoallv(plait_comm *comm, const DLTensor *in, const int64_t *in_counts,
                             const DLTensor *out, const int64_t *out_counts,
                             plait_request **request) {
  return ISSUE(PLAIT_ALLTOALL, .in = in, .out = out, .uneven = true, .in_counts = in_counts,
               .out_counts = out_counts);
}

plait_status plait_gather(plait_comm *comm, const DLTensor *in, const DLTensor *out, int32_t root,
                          plait_request **request) {
  return ISSUE(PLAIT_GATHER, .in = in, .out = out, .root = root);
}

plait_status plait_gatherv(plait_comm *comm, const DLTensor *in, const DLTensor *out,
                           const int64_t *counts, int32_t root, plait_request **request) {
  return ISSUE(PLAIT_GATHER, .in = in, .out = out, .root = root, .uneven = true,
               .in_counts = counts);
}

plait_status plait_scatter(plait_comm *comm, const DLTensor *in, const DLTensor *out, int32_t root,
                           plait_request **request) {
  return ISSUE(PLAIT_SCATTER, .in = in, .out = out, .root = root);
}

plait_status plait_scatterv(plait_comm *comm, const DLTensor *in, const DLTensor *out,
                            const int64_t *counts, int32_t root, plait_request **request) {
  return ISSUE(PLAIT_SCATTER, .in = in, .out = out, .root = root, .uneven = true,
               .in_counts = counts);
}
