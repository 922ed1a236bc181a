/* Lays out the input and output of each operation, and checks the gaps of strided tensors. */
#include "tensors.h"

#include <stdlib.h>
#include <string.h>

#include "base/common.h"

enum { GAP_FILLER = 0x5a };

/* Tensors come from malloc, as users' do, unless they are to be shared. */
static bench_span allocate_span(bench_call *call, bench_library *library, int slot, size_t bytes) {
  size_t extent = call_position(call, bytes);
  char *data = call->shared ? library->allocate_shared(library, PLAIT_MAX(extent, 1))
                            : allocate_or_exit(extent);
  memset(data, GAP_FILLER, extent);
  return call->allocations[slot] = (bench_span){data, bytes};
}

void tensors_allocate(bench_call *call, bench_library *library) {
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

size_t tensors_release(bench_call *call, bench_library *library) {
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
