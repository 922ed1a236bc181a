/* The timing loop's adapter for plait. It calls plait through a table of functions, so that two
 * builds can be timed in one process. */
#include <dlfcn.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include "library.h"

/* clang-format off */
#define FUNCTIONS(X) \
  X(allgather) X(allgatherv) X(alloc) X(allreduce) X(allreduce_list) X(alltoall) X(alltoallv) \
  X(barrier) X(broadcast) X(comm_create) X(comm_destroy) X(comm_get_peer) X(comm_rank) \
  X(comm_size) X(free) X(gather) X(last_error) X(recv) X(reduce) X(reduce_scatter) \
  X(reduce_scatterv) X(reduction_call) X(reduction_find) X(scatter) X(send) X(version) X(wait)
/* clang-format on */

enum { LIST_LENGTH = 16 };

/* One build of plait: its functions, without their prefix, and its communicator. */
typedef struct {
#define FIELD(name) __typeof__(plait_##name) *(name);
  FUNCTIONS(FIELD)
#undef FIELD
  plait_comm *comm;
  char description[128];
} plait_build;

typedef struct {
  int64_t shape[2], strides[2];
} tensor_layout;

typedef struct {
  const plait_build *plait;
  const bench_call *call;
  const plait_reduction *reduction;
  DLTensor in[LIST_LENGTH], out[LIST_LENGTH];
  tensor_layout in_layout[LIST_LENGTH], out_layout[LIST_LENGTH];
  int64_t counts[]; /* one for each rank */
} prepared_call;

static void check(const plait_build *plait, plait_status status) {
  if (status != PLAIT_OK) errx(EXIT_FAILURE, "%s", plait->last_error());
}

static void open_library(bench_library *self, int *rank, int *size) {
  plait_build *plait = self->state;
  check(plait, plait->comm_create(NULL, &plait->comm));
  *rank = plait->comm_rank(plait->comm);
  *size = plait->comm_size(plait->comm);
}

static void close_library(bench_library *self) {
  plait_build *plait = self->state;
  check(plait, plait->comm_destroy(plait->comm));
  free(plait);
}

static const char *describe(bench_library *self) {
  plait_build *plait = self->state;
  plait_peer_info last = {.struct_size = sizeof last};
  check(plait, plait->comm_get_peer(plait->comm, plait->comm_size(plait->comm) - 1, &last));
  snprintf(plait->description, sizeof plait->description, "plait %s with %s kernels over %s",
           plait->version(), last.isa, last.transport);
  return plait->description;
}

static plait_status send_to_next_rank(const prepared_call *prepared) {
  const plait_build *plait = prepared->plait;
  int rank = prepared->call->rank, size = prepared->call->size;
  plait_request *sending;
  check(plait, plait->send(plait->comm, prepared->in, (rank + 1) % size, 0, &sending));
  check(plait, plait->recv(plait->comm, prepared->out, (rank + size - 1) % size, 0, NULL));
  return plait->wait(sending);
}

static plait_status pingpong(const prepared_call *prepared) {
  const plait_build *plait = prepared->plait;
  int partner = call_partner(prepared->call);
  if (partner < 0) return PLAIT_OK;
  bool starts = prepared->call->rank < partner;
  if (starts) check(plait, plait->send(plait->comm, prepared->in, partner, 0, NULL));
  check(plait, plait->recv(plait->comm, prepared->out, partner, 0, NULL));
  return starts ? PLAIT_OK : plait->send(plait->comm, prepared->in, partner, 0, NULL);
}

static plait_status exchange(const prepared_call *prepared) {
  const plait_build *plait = prepared->plait;
  int partner = call_partner(prepared->call);
  if (partner < 0) return PLAIT_OK;
  plait_request *receiving, *sending;
  check(plait, plait->recv(plait->comm, prepared->out, partner, 0, &receiving));
  check(plait, plait->send(plait->comm, prepared->in, partner, 0, &sending));
  check(plait, plait->wait(receiving));
  return plait->wait(sending);
}

static plait_status make_call(const prepared_call *prepared) {
  const plait_build *plait = prepared->plait;
  const bench_call *call = prepared->call;
  plait_comm *comm = plait->comm;
  const DLTensor *in = prepared->in, *out = prepared->out;
  const plait_reduction *reduction = prepared->reduction;
  if (call->compression)
    return (call->operation == ALLREDUCE ? plait_allreduce_compressed
                                         : plait_reduce_scatter_compressed)(
        comm, in, out, reduction, call->compression, NULL, NULL);
  switch (call->operation) {
    case ALLREDUCE:
      return plait->allreduce(comm, in, out, reduction, NULL);
    case ALLREDUCE_LIST:
      return plait->allreduce_list(comm, in, out, LIST_LENGTH, reduction, NULL);
    case REDUCE:
      return plait->reduce(comm, in, out, reduction, call->root, NULL);
    case BROADCAST:
      return plait->broadcast(comm, in, call->root, NULL);
    case ALLGATHER:
      return plait->allgather(comm, in, out, NULL);
    case ALLGATHERV:
      return plait->allgatherv(comm, in, out, prepared->counts, NULL);
    case REDUCE_SCATTER:
      return plait->reduce_scatter(comm, in, out, reduction, NULL);
    case REDUCE_SCATTERV:
      return plait->reduce_scatterv(comm, in, out, prepared->counts, reduction, NULL);
    case ALLTOALL:
      return plait->alltoall(comm, in, out, NULL);
    case ALLTOALLV:
      return plait->alltoallv(comm, in, prepared->counts, out, prepared->counts, NULL);
    case GATHER:
      return plait->gather(comm, in, out, call->root, NULL);
    case SCATTER:
      return plait->scatter(comm, in, out, call->root, NULL);
    case SENDRECV:
      return send_to_next_rank(prepared);
    case PINGPONG:
      return pingpong(prepared);
    case EXCHANGE:
      return exchange(prepared);
    case KERNEL:
      return plait->reduction_call(reduction, call->dtype, out->data, in->data,
                                   (size_t)in->shape[0]);
    default:
      return plait->barrier(comm, NULL);
  }
}

static void run(void *state) {
  const prepared_call *prepared = state;
  check(prepared->plait, make_call(prepared));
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

static bench_prepared prepare(bench_library *self, const bench_call *call, int choice) {
  if (choice > 0 || (call->operation == KERNEL && call->gap)) return (bench_prepared){0};
  const plait_build *plait = self->state;
  /* An older build would lack those functions, so they are not in the table. */
  if (call->compression && plait->allreduce != plait_allreduce) return (bench_prepared){0};
  prepared_call *prepared =
      allocate_or_exit(sizeof *prepared + (size_t)call->size * sizeof *prepared->counts);
  prepared->plait = plait;
  prepared->call = call;
  prepared->reduction = call_has(call, REDUCES) ? plait->reduction_find(call->reduction) : NULL;
  size_t parts = call->operation == ALLREDUCE_LIST ? LIST_LENGTH : 1;
  for (size_t i = 0; i < parts; i++) {
    prepared->in[i] = part_of(call, call->in, i, parts, &prepared->in_layout[i]);
    prepared->out[i] = part_of(call, call->out, i, parts, &prepared->out_layout[i]);
  }
  for (int peer = 0; peer < call->size; peer++)
    prepared->counts[peer] = (int64_t)call_elements(call, call_block_bytes(call, call->rank, peer));
  return (bench_prepared){.algorithm = "default", .run = run, .release = free, .state = prepared};
}

static void barrier(bench_library *self) {
  const plait_build *plait = self->state;
  check(plait, plait->barrier(plait->comm, NULL));
}

static void maximum(bench_library *self, double *values, size_t count) {
  const plait_build *plait = self->state;
  DLTensor tensor = {.data = values,
                     .device = {kDLCPU, 0},
                     .ndim = 1,
                     .dtype = {kDLFloat, 64, 1},
                     .shape = (int64_t[]){(int64_t)count}};
  check(plait, plait->allreduce(plait->comm, &tensor, &tensor, plait->reduction_find("max"), NULL));
}

static void *allocate_shared(bench_library *self, size_t bytes) {
  const plait_build *plait = self->state;
  void *memory;
  check(plait, plait->alloc(plait->comm, bytes, &memory));
  return memory;
}

static void free_shared(bench_library *self, void *memory) {
  const plait_build *plait = self->state;
  plait->free(memory);
}

static void *find_function(void *handle, const char *name) {
  void *function = dlsym(handle, name);
  if (!function) errx(EXIT_FAILURE, "%s", dlerror());
  return function;
}

/* RTLD_LOCAL keeps one build's functions from standing in for another's. */
static plait_build load_build(const char *path) {
  void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!handle) errx(EXIT_FAILURE, "%s", dlerror());
#define LOADED(name) .name = (__typeof__(plait_##name) *)find_function(handle, "plait_" #name),
  return (plait_build){FUNCTIONS(LOADED)};
#undef LOADED
}

bench_library adapter_for_plait(const char *path) {
  plait_build *plait = allocate_or_exit(sizeof *plait);
#define LINKED(name) .name = plait_##name,
  *plait = path ? load_build(path) : (plait_build){FUNCTIONS(LINKED)};
#undef LINKED
  return (bench_library){.open = open_library,
                         .close = close_library,
                         .describe = describe,
                         .prepare = prepare,
                         .barrier = barrier,
                         .maximum = maximum,
                         .allocate_shared = allocate_shared,
                         .free_shared = free_shared,
                         .state = plait};
}
