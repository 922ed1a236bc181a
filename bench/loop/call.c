/* The table of operations, and how each lays out its input and output. */
#include "call.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "adapters/library.h"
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

enum { GAP_FILLER = 0x5a };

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

bool call_is_defined(const bench_call *call) {
  if (!call_has(call, REDUCES)) return true;
  const plait_reduction *reduction = plait_reduction_find(call->reduction);
  return plait_reduction_supports(reduction, call->dtype) &&
         (call->operation != KERNEL || plait_reduction_get_type(reduction) != PLAIT_REDUCTION_AVG);
}

/* Tensors come from malloc, as users' do, unless they are to be shared. */
static bench_span allocate_span(bench_call *call, bench_library *library, int slot, size_t bytes) {
  size_t extent = call_position(call, bytes);
  char *data = call->shared ? library->allocate_shared(library, PLAIT_MAX(extent, 1))
                            : allocate_or_exit(extent);
  memset(data, GAP_FILLER, extent);
  return call->allocations[slot] = (bench_span){data, bytes};
}

void call_allocate(bench_call *call, bench_library *library) {
  int blocks = call_has(call, HAS_BLOCKS) ? call->size : 1;
  call->unit_bytes = call->gap ? ROW_BYTES : plait_divide_up(call->dtype.bits, 8);
  call->block = call->requested / (size_t)blocks / call->unit_bytes * call->unit_bytes;
  call->imbalance =
      call_has(call, UNEVEN) ? call->block / call->unit_bytes / 2 * call->unit_bytes : 0;
  call->bytes = call_block_offset(call, 0, blocks);

  size_t whole = call_block_offset(call, call->rank, blocks);
  size_t mine = call_block_bytes(call, call->rank, call->rank);
  if (!call->in_place) {
    call->in = allocate_span(call, library, 0, call_has(call, IN_IS_BLOCK) ? mine : whole);
    call->out = allocate_span(call, library, 1, call_has(call, OUT_IS_BLOCK) ? mine : whole);
    return;
  }
  call->in = call->out = allocate_span(call, library, 0, whole);
  if (!call_has(call, IN_IS_BLOCK | OUT_IS_BLOCK)) return;
  bench_span *block = call_has(call, IN_IS_BLOCK) ? &call->in : &call->out;
  block->data += call_position(call, call_block_offset(call, call->rank, call->rank));
  block->bytes = mine;
}

size_t call_release(bench_call *call, bench_library *library) {
  size_t written = 0;
  for (bench_span *span = call->allocations; span < call->allocations + 2; span++) {
    for (size_t row = 0; call->gap && row < span->bytes; row += ROW_BYTES) {
      const char *gap = span->data + call_position(call, row) + ROW_BYTES;
      for (size_t i = 0; i < call->gap; i++) written += gap[i] != GAP_FILLER;
    }
    if (call->shared)
      library->free_shared(library, span->data);
    else
      free(span->data);
    *span = (bench_span){0};
  }
  return written;
}
