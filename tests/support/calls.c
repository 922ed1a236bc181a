/* Builds the tensors for each kind of call, and predicts what the call must leave in them. */
#include "support/calls.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/common.h"

enum { LIST_LENGTH = 5, RING_TAG = 77 };

const char *const call_names[CALL_KINDS] = {
    "allreduce",      "allreduce",       "reduce",    "scan",      "exscan",
    "reduce_scatter", "reduce_scatterv", "broadcast", "allgather", "allgatherv",
    "alltoall",       "alltoallv",       "gather",    "gatherv",   "scatter",
    "scatterv",       "barrier",         "recv",      "recv"};

/* How a tensor is divided into one block for each rank. */
typedef struct {
  int64_t counts[TEST_MOST_RANKS];
  int64_t starts[TEST_MOST_RANKS + 1];
} partition;

struct prepared_call {
  test_call call;
  plait_comm *comm;
  int rank, size;
  plait_reduction *own_reduction;
  plait_request *send;
  partition sent, received;
  DLTensor in[LIST_LENGTH], out[LIST_LENGTH];
  int64_t slice_shape[TENSOR_MOST_DIMENSIONS];
  int tensor_count;
  struct {
    guarded_tensor *tensor;
    bool written;
  } tensors[2 * LIST_LENGTH];
};

static void name_case(const test_call *call) {
  rank_case("%s%s of %" PRId64 " x {%d, %d, %d}, %s, root %d, seed %" PRIu64 "%s%s",
            call_names[call->kind], call->kind == ALLREDUCE_LIST ? " of a list" : "", call->count,
            call->dtype.code, call->dtype.bits, call->dtype.lanes,
            call->reduction ? call->reduction : "no reduction", call->root, call->seed,
            call->in_place ? ", in place" : "", call->strided ? ", strided" : "");
}

static bool is_uneven(call_kind kind) {
  return kind == ALLREDUCE_LIST || kind == REDUCE_SCATTERV || kind == ALLGATHERV ||
         kind == ALLTOALLV || kind == GATHERV || kind == SCATTERV;
}

static bool is_scan(call_kind kind) { return kind == SCAN || kind == EXSCAN; }

/* With an even seed two ranks send each other equal lengths, as an alltoallv in place needs. */
static int64_t block_length(const test_call *call, int from, int to) {
  if (!is_uneven(call->kind)) return call->count;
  int pair = call->seed % 2 || from < to ? from * 1000 + to : to * 1000 + from;
  uint64_t state = plait_hash(call->seed, pair);
  return test_random_below(&state, 4) ? test_random_below(&state, 2 * call->count + 1) : 0;
}

/* The blocks that `rank` sends, or with `incoming` those that it receives. */
static partition partition_of(const prepared_call *p, int rank, bool incoming) {
  partition blocks = {0};
  for (int i = 0; i < p->size; i++) {
    blocks.counts[i] = block_length(&p->call, incoming ? i : rank, incoming ? rank : i);
    blocks.starts[i + 1] = blocks.starts[i] + blocks.counts[i];
  }
  return blocks;
}

static guarded_tensor *add_tensor(prepared_call *p, int64_t count, int64_t rows, bool written) {
  uint64_t layout = plait_hash(plait_hash(p->call.seed, p->rank), p->tensor_count) | 1;
  test_allocation *allocation = p->call.seed % 2 && layout >> 20 & 1 ? NULL : &p->call.allocation;
  guarded_tensor *tensor =
      tensor_create(p->call.dtype, count, p->call.strided ? layout : 0, rows, allocation);
  p->tensors[p->tensor_count].tensor = tensor;
  p->tensors[p->tensor_count++].written = written;
  return tensor;
}

static void fill_own(const prepared_call *p, guarded_tensor *tensor, int64_t first, int64_t count,
                     int64_t from) {
  test_pattern pattern = pattern_of_rank(p->call.dtype, p->call.reduction, p->call.seed, p->rank);
  tensor_fill(tensor, first, count, pattern, from);
  free(pattern.bytes);
}

/* Expects the values of rank `source`, or if that is -1 the result of the reduction. */
static void expect_from(const prepared_call *p, guarded_tensor *tensor, int64_t first,
                        int64_t count, int source, int64_t from) {
  const test_call *call = &p->call;
  int hosts[TEST_MOST_RANKS];
  for (int rank = 0; source < 0 && rank < p->size; rank++)
    hosts[rank] = peer_of(p->comm, rank).host;
  test_pattern pattern =
      source >= 0 ? pattern_of_rank(call->dtype, NULL, call->seed, source)
      : is_scan(call->kind)
          ? pattern_scanned(call->dtype, call->reduction, call->seed,
                            p->rank + (call->kind == SCAN))
          : pattern_reduced(call->dtype, call->reduction, call->seed, p->size, hosts);
  tensor_expect(tensor, first, count, pattern, from);
  free(pattern.bytes);
}

/* Prepares an input and an output of the same length. */
static void prepare_pair(prepared_call *p, int i, int64_t count, int source, bool receives) {
  bool in_place = p->call.in_place;
  guarded_tensor *in = add_tensor(p, count, 1, in_place && receives);
  guarded_tensor *out = in_place ? in : add_tensor(p, count, 1, receives);
  fill_own(p, in, 0, count, 10 * i);
  if (receives) expect_from(p, out, 0, count, source, 10 * i);
  p->in[i] = in->descriptor;
  p->out[i] = out->descriptor;
}

/* Prepares a call between a tensor of all the ranks' blocks and one of this rank's block alone. */
static void prepare_blocks(prepared_call *p, bool gathers, bool has_whole) {
  const partition *blocks = &p->sent;
  int64_t start = blocks->starts[p->rank], count = blocks->counts[p->rank];
  int64_t total = blocks->starts[p->size];
  bool in_place =
      p->call.in_place && has_whole && p->call.dtype.bits * p->call.dtype.lanes % 8 == 0;
  int64_t rows = !is_uneven(p->call.kind) ? p->size : !in_place;
  guarded_tensor *whole = add_tensor(p, total, rows, has_whole && (gathers || in_place));
  guarded_tensor *part = in_place ? whole : add_tensor(p, count, 1, !gathers);
  int64_t part_start = in_place ? start : 0;
  if (gathers) {
    fill_own(p, part, part_start, count, 0);
    for (int i = 0; has_whole && i < p->size; i++)
      expect_from(p, whole, blocks->starts[i], blocks->counts[i], i, 0);
  } else {
    fill_own(p, whole, 0, total, 0);
    expect_from(p, part, part_start, count, call_reduces(p->call.kind) ? -1 : p->call.root, start);
  }
  *(gathers ? p->out : p->in) = whole->descriptor;
  *(gathers ? p->in : p->out) =
      in_place ? tensor_slice(whole, start, count, p->slice_shape) : part->descriptor;
}

static void prepare_exchange(prepared_call *p) {
  p->sent = partition_of(p, p->rank, false);
  p->received = partition_of(p, p->rank, true);
  bool in_place = p->call.in_place && (p->call.kind == ALLTOALL || p->call.seed % 2 == 0);
  guarded_tensor *in = add_tensor(p, p->sent.starts[p->size], 1, in_place);
  guarded_tensor *out = in_place ? in : add_tensor(p, p->received.starts[p->size], 1, true);
  fill_own(p, in, 0, in->count, 0);
  for (int i = 0; i < p->size; i++)
    expect_from(p, out, p->received.starts[i], p->received.counts[i], i,
                partition_of(p, i, false).starts[p->rank]);
  p->in[0] = in->descriptor;
  p->out[0] = out->descriptor;
}

prepared_call *call_prepare(plait_comm *comm, test_call call) {
  if (!call.dtype.bits) call.dtype = FLOAT32;
  if (!call.reduction || (is_scan(call.kind) && strcmp(call.reduction, "avg") == 0))
    call.reduction = "sum";
  if (!call_reduces(call.kind)) call.reduction = NULL;
  if (call.kind == BROADCAST || call.kind >= RING_SEND_RECV) call.in_place = call.kind == BROADCAST;
  name_case(&call);
  prepared_call *p = malloc(sizeof *p);
  CHECK(p);
  *p = (prepared_call){
      .call = call, .comm = comm, .rank = plait_comm_rank(comm), .size = plait_comm_size(comm)};
  if (call.reduction && !plait_reduction_find(call.reduction)) {
    p->own_reduction = plait_reduction_create(call.reduction);
    CHECK_OK(plait_reduction_set(p->own_reduction, call.dtype, scramble, &p->call.dtype));
  }
  p->sent = partition_of(p, 0, false);
  bool is_root = p->rank == call.root;
  switch (call.kind) {
    case ALLREDUCE:
    case REDUCE:
      prepare_pair(p, 0, call.count, -1, call.kind == ALLREDUCE || is_root);
      break;
    case SCAN:
    case EXSCAN:
      prepare_pair(p, 0, call.count, -1, call.kind == SCAN || p->rank > 0);
      break;
    case ALLREDUCE_LIST:
      for (int i = 0; i < LIST_LENGTH; i++)
        prepare_pair(p, i, block_length(&call, 0, i) >> i, -1, true);
      break;
    case BROADCAST:
      prepare_pair(p, 0, call.count, call.root, !is_root);
      break;
    case RING_SEND_RECV:
    case RING_SENDRECV:
      prepare_pair(p, 0, call.count, (p->rank + p->size - 1) % p->size, true);
      break;
    case REDUCE_SCATTER:
    case REDUCE_SCATTERV:
    case SCATTER:
    case SCATTERV:
      prepare_blocks(p, false, call_reduces(call.kind) || is_root);
      break;
    case ALLGATHER:
    case ALLGATHERV:
    case GATHER:
    case GATHERV:
      prepare_blocks(p, true, call.kind < GATHER || is_root);
      break;
    case ALLTOALL:
    case ALLTOALLV:
      prepare_exchange(p);
      break;
    default:
      break;
  }
  return p;
}

plait_status call_issue(prepared_call *p, plait_request **request) {
  plait_comm *comm = p->comm;
  const DLTensor *in = p->in, *out = p->out;
  const plait_reduction *reduction = p->own_reduction;
  if (!reduction && p->call.reduction) reduction = plait_reduction_find(p->call.reduction);
  int root = p->call.root;
  bool omits = p->rank != root && p->call.seed / 2 % 2;
  plait_status status;
  switch (p->call.kind) {
    case ALLREDUCE:
      return plait_allreduce(comm, in, out, reduction, request);
    case ALLREDUCE_LIST:
      return plait_allreduce_list(comm, in, out, LIST_LENGTH, reduction, request);
    case REDUCE:
      return plait_reduce(comm, in, omits ? NULL : out, reduction, root, request);
    case REDUCE_SCATTER:
      return plait_reduce_scatter(comm, in, out, reduction, request);
    case REDUCE_SCATTERV:
      return plait_reduce_scatterv(comm, in, out, p->sent.counts, reduction, request);
    case BROADCAST:
      return plait_broadcast(comm, out, root, request);
    case ALLGATHER:
      return plait_allgather(comm, in, out, request);
    case ALLGATHERV:
      return plait_allgatherv(comm, in, out, p->sent.counts, request);
    case ALLTOALL:
      return plait_alltoall(comm, in, out, request);
    case ALLTOALLV:
      return plait_alltoallv(comm, in, p->sent.counts, out, p->received.counts, request);
    case GATHER:
      return plait_gather(comm, in, omits ? NULL : out, root, request);
    case SCATTER:
      return plait_scatter(comm, omits ? NULL : in, out, root, request);
    case GATHERV:
      return plait_gatherv(comm, in, omits ? NULL : out, p->sent.counts, root, request);
    case SCATTERV:
      return plait_scatterv(comm, omits ? NULL : in, out, p->sent.counts, root, request);
    case SCAN:
      return plait_scan(comm, in, out, reduction, request);
    case EXSCAN:
      return plait_exscan(comm, in, out, reduction, request);
    case RING_SENDRECV:
      return plait_sendrecv(comm, in, (p->rank + 1) % p->size, RING_TAG, out,
                            (p->rank + p->size - 1) % p->size, RING_TAG, NULL, request);
    case RING_SEND_RECV:
      if (p->send) CHECK_OK(plait_wait(p->send));
      status = plait_send(comm, in, (p->rank + 1) % p->size, RING_TAG, &p->send);
      if (status != PLAIT_OK) return status;
      return plait_recv(comm, out, (p->rank + p->size - 1) % p->size, RING_TAG, request);
    default:
      return plait_barrier(comm, request);
  }
}

plait_status call_finish(prepared_call *p, plait_status status) {
  name_case(&p->call);
  plait_status sent = p->send ? plait_wait(p->send) : PLAIT_OK;
  for (int i = 0; i < p->tensor_count; i++) {
    bool written = p->tensors[i].written;
    if (status == PLAIT_OK || !written)
      tensor_check(p->tensors[i].tensor, written ? "the output" : "a tensor that is only read");
    tensor_destroy(p->tensors[i].tensor);
  }
  plait_reduction_destroy(p->own_reduction);
  free(p);
  return status == PLAIT_OK ? sent : status;
}

plait_status try_call(plait_comm *comm, test_call call) {
  prepared_call *prepared = call_prepare(comm, call);
  return call_finish(prepared, call_issue(prepared, NULL));
}

void check_call(plait_comm *comm, test_call call) { CHECK_OK(try_call(comm, call)); }

void check_every_kind(plait_comm *comm, uint64_t seed) {
  for (call_kind kind = 0; kind < CALL_KINDS; kind++, seed++)
    check_call(comm, (test_call){.kind = kind,
                                 .count = seed % 2 ? 3 : 5000,
                                 .root = (int)(seed % plait_comm_size(comm)),
                                 .seed = seed});
}

test_call random_call(const plait_comm *comm, uint64_t seed, int64_t most_bytes) {
  uint64_t state = plait_hash(seed, 0);
  test_call call = {.seed = seed};
  call.kind = (call_kind)test_random_below(&state, CALL_KINDS);
  call.dtype = known_dtypes[test_random_below(&state, KNOWN_DTYPES)].dtype;
  if (test_random_below(&state, 6) == 0) call.dtype.lanes = 2 + test_random_below(&state, 3);
  do call.reduction = reduction_names[test_random_below(&state, REDUCTIONS)];
  while (!reduction_applies(call.reduction, call.dtype));
  int64_t most = most_bytes / ((call.dtype.bits + 7) / 8 * call.dtype.lanes);
  most >>= test_random_below(&state, 64 - __builtin_clzll(most | 1));
  /* The count is a product, so that it can be factored into a shape of several dimensions. */
  int64_t factor = 1 + test_random_below(&state, PLAIT_MIN(most + 1, 24));
  call.count = (1 + test_random_below(&state, most / factor + 1)) * factor;
  if (test_random_below(&state, 30) == 0) call.count = 0;
  call.root = (int)test_random_below(&state, plait_comm_size(comm));
  call.strided = test_random_below(&state, 2);
  call.in_place = test_random(&state) >> plait_comm_rank(comm) & 1;
  return call;
}

test_allocation allocation_create(plait_comm *comm, size_t bytes) {
  void *memory;
  CHECK_OK(plait_alloc(comm, bytes, &memory));
  return (test_allocation){memory, bytes};
}
