/* The table of operations, and how each divides its array into blocks. */
#include "call.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "base/common.h"

const operation_info operations[OPERATION_COUNT] = {
    [ALLREDUCE] = {"allreduce", REDUCES, 2},
    [ALLREDUCE_LIST] = {"allreduce_list", REDUCES, 2},
    [REDUCE] = {"reduce", REDUCES | ROOTED, 0},
    [BROADCAST] = {"broadcast", ROOTED | ONLY_IN_PLACE, 0},
    [BARRIER] = {"barrier", ONLY_IN_PLACE, 0},
    [ALLGATHER] = {"allgather", HAS_BLOCKS | IN_IS_BLOCK, 1},
    [ALLGATHERV] = {"allgatherv", HAS_BLOCKS | IN_IS_BLOCK | UNEVEN, 1},
    [REDUCE_SCATTER] = {"reduce_scatter", REDUCES | HAS_BLOCKS | OUT_IS_BLOCK, 1},
    [REDUCE_SCATTERV] = {"reduce_scatterv", REDUCES | HAS_BLOCKS | OUT_IS_BLOCK | UNEVEN, 1},
    [ALLTOALL] = {"alltoall", HAS_BLOCKS, 1},
    [ALLTOALLV] = {"alltoallv", HAS_BLOCKS | UNEVEN, 1},
    [GATHER] = {"gather", ROOTED | HAS_BLOCKS | IN_IS_BLOCK, 1},
    [SCATTER] = {"scatter", ROOTED | HAS_BLOCKS | OUT_IS_BLOCK, 1},
    [SENDRECV] = {"sendrecv", NEVER_IN_PLACE, 0},
    [PINGPONG] = {"pingpong", NEVER_IN_PLACE, 0},
    [EXCHANGE] = {"exchange", NEVER_IN_PLACE, 0},
    [KERNEL] = {"kernel", REDUCES | NEVER_IN_PLACE, 0},
    [MEMCPY] = {"memcpy", NEVER_IN_PLACE, 0},
    [REWRITE] = {"rewrite", ONLY_IN_PLACE, 0},
};

void *allocate_or_exit(size_t bytes) {
  void *memory = malloc(PLAIT_MAX(bytes, 1));
  if (!memory) err(EXIT_FAILURE, "cannot allocate %zu bytes", bytes);
  return memory;
}

/* Uneven blocks are short and long in turn. In an alltoall odd ranks start with a long one, so what
 * i sends to j is as long as what j sends to i. */
size_t call_block_offset(const bench_call *call, int rank, int index) {
  size_t offset = (size_t)index * call->block;
  if (index % 2 == 0) return offset;
  return call->operation == ALLTOALLV && rank % 2 ? offset + call->imbalance
                                                  : offset - call->imbalance;
}

size_t call_block_bytes(const bench_call *call, int rank, int index) {
  return call_block_offset(call, rank, index + 1) - call_block_offset(call, rank, index);
}

static bool can_be_compressed(const bench_call *call) {
  return (call->operation == ALLREDUCE || call->operation == REDUCE_SCATTER) &&
         (strcmp(call->reduction, "sum") == 0 || strcmp(call->reduction, "avg") == 0) &&
         (call->dtype.code == kDLFloat || call->dtype.code == kDLBfloat);
}

bool call_is_defined(const bench_call *call) {
  if (call->compression) return can_be_compressed(call);
  if (!call_has(call, REDUCES)) return true;
  const plait_reduction *reduction = plait_reduction_find(call->reduction);
  return plait_reduction_supports(reduction, call->dtype) &&
         (call->operation != KERNEL || plait_reduction_get_type(reduction) != PLAIT_REDUCTION_AVG);
}
