/* The timing loop's adapter for plait. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include "library.h"

enum { LIST_LENGTH = 16 };

typedef struct {
  int64_t shape[2], strides[2];
} tensor_layout;

static plait_comm *comm;

static struct {
  const plait_reduction *reduction;
  DLTensor in[LIST_LENGTH], out[LIST_LENGTH];
  tensor_layout in_layout[LIST_LENGTH], out_layout[LIST_LENGTH];
  int64_t *counts;
} prepared;

static void check(plait_status status) {
  if (status != PLAIT_OK) errx(EXIT_FAILURE, "%s", plait_last_error());
}

static void open_library(int *rank, int *size) {
  check(plait_comm_create(NULL, &comm));
  *rank = plait_comm_rank(comm);
  *size = plait_comm_size(comm);
  prepared.counts = allocate_or_exit((size_t)*size * sizeof *prepared.counts);
}

static void close_library(void) {
  free(prepared.counts);
  check(plait_comm_destroy(comm));
}

static const char *describe(void) {
  static char text[128];
  plait_peer_info last = {.struct_size = sizeof last};
  check(plait_comm_get_peer(comm, plait_comm_size(comm) - 1, &last));
  snprintf(text, sizeof text, "plait %s with %s kernels over %s", plait_version(), last.isa,
           last.transport);
  return text;
}

/* Part `index` of a span that is divided into `parts`. */
static DLTensor part_of(const bench_call *call, bench_span span, size_t index, size_t parts,
                        tensor_layout *layout) {
  size_t units = span.bytes / call->unit_bytes, start = units * index / parts * call->unit_bytes;
  size_t bytes = units * (index + 1) / parts * call->unit_bytes - start;
  *layout = (tensor_layout){.shape = {(int64_t)call_elements(call, bytes)}, .strides = {1}};
  if (call->gap)
    *layout = (tensor_layout){
        .shape = {(int64_t)(bytes / ROW_BYTES), (int64_t)call_elements(call, ROW_BYTES)},
        .strides = {(int64_t)call_elements(call, ROW_BYTES + call->gap), 1}};
  return (DLTensor){.data = span.data + call_position(call, start),
                    .device = {kDLCPU, 0},
                    .ndim = call->gap ? 2 : 1,
                    .dtype = call->dtype,
                    .shape = layout->shape,
                    .strides = layout->strides};
}

static const char *prepare(const bench_call *call, int choice) {
  if (choice > 0 || (call->operation == KERNEL && call->gap)) return NULL;
  prepared.reduction = call_has(call, REDUCES) ? plait_reduction_find(call->reduction) : NULL;
  size_t parts = call->operation == ALLREDUCE_LIST ? LIST_LENGTH : 1;
  for (size_t i = 0; i < parts; i++) {
    prepared.in[i] = part_of(call, call->in, i, parts, &prepared.in_layout[i]);
    prepared.out[i] = part_of(call, call->out, i, parts, &prepared.out_layout[i]);
  }
  for (int peer = 0; peer < call->size; peer++)
    prepared.counts[peer] = (int64_t)call_elements(call, call_block_bytes(call, call->rank, peer));
  return "default";
}

static plait_status send_to_next_rank(const bench_call *call) {
  plait_request *sending;
  check(plait_send(comm, prepared.in, (call->rank + 1) % call->size, 0, &sending));
  check(plait_recv(comm, prepared.out, (call->rank + call->size - 1) % call->size, 0, NULL));
  return plait_wait(sending);
}

static plait_status pingpong(const bench_call *call) {
  int partner = call->rank ^ 1;
  if (partner == call->size) return PLAIT_OK;
  if (call->rank < partner) check(plait_send(comm, prepared.in, partner, 0, NULL));
  check(plait_recv(comm, prepared.out, partner, 0, NULL));
  return call->rank < partner ? PLAIT_OK : plait_send(comm, prepared.in, partner, 0, NULL);
}

static plait_status make_call(const bench_call *call) {
  const DLTensor *in = prepared.in, *out = prepared.out;
  const plait_reduction *reduction = prepared.reduction;
  switch (call->operation) {
    case ALLREDUCE:
      return plait_allreduce(comm, in, out, reduction, NULL);
    case ALLREDUCE_LIST:
      return plait_allreduce_list(comm, in, out, LIST_LENGTH, reduction, NULL);
    case REDUCE:
      return plait_reduce(comm, in, out, reduction, call->root, NULL);
    case BROADCAST:
      return plait_broadcast(comm, in, call->root, NULL);
    case ALLGATHER:
      return plait_allgather(comm, in, out, NULL);
    case ALLGATHERV:
      return plait_allgatherv(comm, in, out, prepared.counts, NULL);
    case REDUCE_SCATTER:
      return plait_reduce_scatter(comm, in, out, reduction, NULL);
    case REDUCE_SCATTERV:
      return plait_reduce_scatterv(comm, in, out, prepared.counts, reduction, NULL);
    case ALLTOALL:
      return plait_alltoall(comm, in, out, NULL);
    case ALLTOALLV:
      return plait_alltoallv(comm, in, prepared.counts, out, prepared.counts, NULL);
    case GATHER:
      return plait_gather(comm, in, out, call->root, NULL);
    case SCATTER:
      return plait_scatter(comm, in, out, call->root, NULL);
    case SENDRECV:
      return send_to_next_rank(call);
    case PINGPONG:
      return pingpong(call);
    case KERNEL:
      return plait_reduction_call(reduction, call->dtype, out->data, in->data,
                                  (size_t)in->shape[0]);
    default:
      return plait_barrier(comm, NULL);
  }
}

static void run(const bench_call *call) { check(make_call(call)); }

static void barrier(void) { check(plait_barrier(comm, NULL)); }

static void maximum(double *values, size_t count) {
  DLTensor tensor = {.data = values,
                     .device = {kDLCPU, 0},
                     .ndim = 1,
                     .dtype = {kDLFloat, 64, 1},
                     .shape = (int64_t[]){(int64_t)count}};
  check(plait_allreduce(comm, &tensor, &tensor, plait_reduction_find("max"), NULL));
}

static void *allocate_shared(size_t bytes) {
  void *memory;
  check(plait_alloc(comm, bytes, &memory));
  return memory;
}

const bench_library library = {.open = open_library,
                               .close = close_library,
                               .describe = describe,
                               .prepare = prepare,
                               .run = run,
                               .barrier = barrier,
                               .maximum = maximum,
                               .allocate_shared = allocate_shared,
                               .free_shared = plait_free};
