/* The timing loop's adapter for MPI, whose default handler ends the job on any error. */
#include <limits.h>
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

#include "base/common.h"
#include "library.h"

typedef struct {
  const bench_call *call;
  MPI_Datatype type;
  MPI_Op op;
  int count; /* of a block, or of the whole if there are no blocks */
} prepared_call;

static void open_library(bench_library *self, int *rank, int *size) {
  (void)self;
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, rank);
  MPI_Comm_size(MPI_COMM_WORLD, size);
}

static void close_library(bench_library *self) {
  (void)self;
  MPI_Finalize();
}

static const char *describe(bench_library *self) {
  (void)self;
  static char text[MPI_MAX_LIBRARY_VERSION_STRING];
  int length;
  MPI_Get_library_version(text, &length);
  text[strcspn(text, ",\n")] = '\0';
  return text;
}

static MPI_Datatype type_named(const char *name) {
  const struct {
    const char *name;
    MPI_Datatype type;
  } types[] = {{"float32", MPI_FLOAT},  {"float64", MPI_DOUBLE},  {"int8", MPI_INT8_T},
               {"int16", MPI_INT16_T},  {"int32", MPI_INT32_T},   {"int64", MPI_INT64_T},
               {"uint8", MPI_UINT8_T},  {"uint16", MPI_UINT16_T}, {"uint32", MPI_UINT32_T},
               {"uint64", MPI_UINT64_T}};
  for (size_t i = 0; i < PLAIT_LENGTH(types); i++)
    if (strcmp(types[i].name, name) == 0) return types[i].type;
  return MPI_DATATYPE_NULL;
}

static MPI_Op op_named(const char *name) {
  const struct {
    const char *name;
    MPI_Op op;
  } ops[] = {{"sum", MPI_SUM},   {"prod", MPI_PROD}, {"min", MPI_MIN},  {"max", MPI_MAX},
             {"band", MPI_BAND}, {"bor", MPI_BOR},   {"bxor", MPI_BXOR}};
  for (size_t i = 0; i < PLAIT_LENGTH(ops); i++)
    if (strcmp(ops[i].name, name) == 0) return ops[i].op;
  return MPI_OP_NULL;
}

static void pingpong(const prepared_call *prepared) {
  const bench_call *call = prepared->call;
  int partner = call_partner(call);
  if (partner < 0) return;
  if (call->rank < partner)
    MPI_Send(call->in.data, prepared->count, prepared->type, partner, 0, MPI_COMM_WORLD);
  MPI_Recv(call->out.data, prepared->count, prepared->type, partner, 0, MPI_COMM_WORLD,
           MPI_STATUS_IGNORE);
  if (call->rank > partner)
    MPI_Send(call->in.data, prepared->count, prepared->type, partner, 0, MPI_COMM_WORLD);
}

static void exchange(const prepared_call *prepared) {
  const bench_call *call = prepared->call;
  int partner = call_partner(call);
  if (partner < 0) return;
  MPI_Request requests[2];
  MPI_Irecv(call->out.data, prepared->count, prepared->type, partner, 0, MPI_COMM_WORLD,
            &requests[0]);
  MPI_Isend(call->in.data, prepared->count, prepared->type, partner, 0, MPI_COMM_WORLD,
            &requests[1]);
  MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

static void run(void *state) {
  const prepared_call *prepared = state;
  const bench_call *call = prepared->call;
  MPI_Comm world = MPI_COMM_WORLD;
  MPI_Datatype type = prepared->type;
  int count = prepared->count, root = call->root;
  bool in_place = call->in_place && (!call_has(call, ROOTED) || call->rank == root);
  void *in = call->in.data, *out = call->out.data, *source = in_place ? MPI_IN_PLACE : in;
  switch (call->operation) {
    case ALLREDUCE:
      MPI_Allreduce(source, out, count, type, prepared->op, world);
      break;
    case REDUCE:
      MPI_Reduce(source, call->rank == root ? out : NULL, count, type, prepared->op, root, world);
      break;
    case BROADCAST:
      MPI_Bcast(in, count, type, root, world);
      break;
    case ALLGATHER:
      MPI_Allgather(source, count, type, out, count, type, world);
      break;
    case REDUCE_SCATTER:
      MPI_Reduce_scatter_block(source, in_place ? in : out, count, type, prepared->op, world);
      break;
    case ALLTOALL:
      MPI_Alltoall(source, count, type, out, count, type, world);
      break;
    case GATHER:
      MPI_Gather(source, count, type, out, count, type, root, world);
      break;
    case SCATTER:
      MPI_Scatter(in, count, type, in_place ? MPI_IN_PLACE : out, count, type, root, world);
      break;
    case SENDRECV:
      MPI_Sendrecv(in, count, type, (call->rank + 1) % call->size, 0, out, count, type,
                   (call->rank + call->size - 1) % call->size, 0, world, MPI_STATUS_IGNORE);
      break;
    case PINGPONG:
      pingpong(prepared);
      break;
    case EXCHANGE:
      exchange(prepared);
      break;
    case KERNEL:
      MPI_Reduce_local(in, out, count, type, prepared->op);
      break;
    default:
      MPI_Barrier(world);
  }
}

static bench_prepared prepare(bench_library *self, const bench_call *call, int choice) {
  (void)self;
  size_t count = call_elements(call, call->block);
  MPI_Datatype type = type_named(call->dtype_name);
  MPI_Op op = op_named(call->reduction);
  bool possible = type != MPI_DATATYPE_NULL && count <= INT_MAX && !call->gap &&
                  (op != MPI_OP_NULL || !call_has(call, REDUCES)) && !call_has(call, UNEVEN) &&
                  call->operation != ALLREDUCE_LIST;
  if (choice > 0 || !possible) return (bench_prepared){0};
  prepared_call *prepared = allocate_or_exit(sizeof *prepared);
  *prepared = (prepared_call){.call = call, .type = type, .op = op, .count = (int)count};
  return (bench_prepared){.algorithm = "default", .run = run, .release = free, .state = prepared};
}

static void barrier(bench_library *self) {
  (void)self;
  MPI_Barrier(MPI_COMM_WORLD);
}

static void maximum(bench_library *self, double *values, size_t count) {
  (void)self;
  MPI_Allreduce(MPI_IN_PLACE, values, (int)count, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
}

static void progress(void) {
  int found;
  MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
}

bench_library adapter_for_mpi(void) {
  return (bench_library){.open = open_library,
                         .close = close_library,
                         .describe = describe,
                         .prepare = prepare,
                         .barrier = barrier,
                         .maximum = maximum,
                         .progress = progress,
                         .scatters_to_front = true};
}
