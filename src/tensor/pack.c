/* Packs any range of a view's elements into a contiguous array, and unpacks it again. One body
 * serves both directions, and `writing` says that the view is the target. */
#include <string.h>

#include "base/assert.h"
#include "base/copy.h"
#include "base/copy_mode.h"
#include "tensor/runs.h"

#define SPECIALISED static inline __attribute__((always_inline))

void *plait_view_span_strided(const plait_view *view, uint64_t first, uint64_t count) {
  if (count > view->run) return NULL;
  uint64_t bits = plait_dtype_bits(view->dtype), within = first % view->run;
  if (within + count > view->run || (within * bits | count * bits) % 8) return NULL;
  plait_run at;
  plait_run_seek(&at, view, first / view->run);
  return at.address + within * bits / 8;
}

SPECIALISED void move_bits(char *strided, uint64_t strided_bit, char *packed, uint64_t packed_bit,
                           uint64_t bits, bool writing) {
  if ((strided_bit | packed_bit | bits) % 8) {
    if (writing)
      plait_copy_bits(strided, strided_bit, packed, packed_bit, bits);
    else
      plait_copy_bits(packed, packed_bit, strided, strided_bit, bits);
  } else {
    strided += strided_bit / 8;
    packed += packed_bit / 8;
    plait_copy(writing ? strided : packed, writing ? packed : strided, bits / 8);
  }
}

SPECIALISED void move_fixed(char *strided, int64_t stride, char *packed, int64_t runs, size_t size,
                            bool writing) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < runs; i++) {
    char *in_view = strided + i * stride, *in_packed = packed + (size_t)i * size;
    memcpy(writing ? in_view : in_packed, writing ? in_packed : in_view, size);
  }
}

SPECIALISED void move_runs(char *strided, int64_t stride, char *packed, uint64_t packed_bit,
                           int64_t runs, uint64_t run_bits, bool writing, bool streams) {
  char *bytes = packed + packed_bit / 8;
  switch (packed_bit % 8 ? 0 : run_bits) {
    case 8:
      move_fixed(strided, stride, bytes, runs, 1, writing);
      break;
    case 16:
      move_fixed(strided, stride, bytes, runs, 2, writing);
      break;
    case 32:
      move_fixed(strided, stride, bytes, runs, 4, writing);
      break;
    case 64:
      move_fixed(strided, stride, bytes, runs, 8, writing);
      break;
    case 128:
      move_fixed(strided, stride, bytes, runs, 16, writing);
      break;
    default:
      if ((packed_bit | run_bits) % 8 || run_bits / 8 < PLAIT_CACHE_LINE) {
        for (int64_t i = 0; i < runs; i++, packed_bit += run_bits)
          move_bits(strided + i * stride, 0, packed, packed_bit, run_bits, writing);
      } else if (streams) {
        plait_scatter_streaming(strided, stride, bytes, run_bits / 8, runs);
      } else if (writing) {
        plait_copy_rows(strided, stride, bytes, (int64_t)run_bits / 8, run_bits / 8, runs);
      } else {
        plait_copy_rows(bytes, (int64_t)run_bits / 8, strided, stride, run_bits / 8, runs);
      }
  }
}

/* Ordinary stores to short runs make the processor prefetch much of each gap too. Streaming stores
 * avoid that, but need a few whole cache lines in each run. */
static bool may_be_worth_streaming(const plait_view *view) {
  enum { SHORTEST_RUN_BYTES = 256, LONGEST_RUN_BYTES = 2048 };
  uint64_t run_bytes = plait_dtype_bytes(view->dtype, view->run);
  return run_bytes >= SHORTEST_RUN_BYTES && run_bytes <= LONGEST_RUN_BYTES &&
         plait_dtype_bytes(view->dtype, view->count) >= PLAIT_SHORTEST_STREAMED;
}

SPECIALISED void move_strided(const plait_view *view, uint64_t first, uint64_t count, char *packed,
                              uint64_t packed_bit, bool writing, bool streams) {
  uint64_t bits = plait_dtype_bits(view->dtype), run = view->run, within = first % run;
  plait_dimension inner = view->dimensions[0];
  plait_run at;
  plait_run_seek(&at, view, first / run);
  if (within) {
    uint64_t head = PLAIT_MIN(count, run - within);
    move_bits(at.address, within * bits, packed, packed_bit, head * bits, writing);
    plait_run_advance(&at, view, 1);
    packed_bit += head * bits;
    count -= head;
  }
  for (int64_t left = (int64_t)(count / run); left;) {
    int64_t runs = PLAIT_MIN(left, inner.length - at.index[0]);
    move_runs(at.address, inner.stride, packed, packed_bit, runs, run * bits, writing, streams);
    plait_run_advance(&at, view, runs);
    packed_bit += (uint64_t)runs * run * bits;
    left -= runs;
  }
  move_bits(at.address, 0, packed, packed_bit, count % run * bits, writing);
}

/* These two are not inlined, so that a dense view does not pay for their stack frames. */
__attribute__((noinline)) static void pack_strided(const plait_view *view, uint64_t first,
                                                   uint64_t count, char *packed,
                                                   uint64_t packed_bit) {
  move_strided(view, first, count, packed, packed_bit, false, false);
}

__attribute__((noinline)) static void unpack_strided(const plait_view *view, uint64_t first,
                                                     uint64_t count, char *packed,
                                                     uint64_t packed_bit) {
  static _Thread_local plait_copy_mode mode;
  plait_time began = may_be_worth_streaming(view) ? plait_now() : 0;
  move_strided(view, first, count, packed, packed_bit, true,
               began && plait_copy_mode_streams(&mode));
  if (began)
    plait_copy_mode_record(&mode, plait_dtype_bytes(view->dtype, count), plait_now() - began);
}

SPECIALISED void move(const plait_view *view, uint64_t first, uint64_t count, char *packed,
                      uint64_t packed_first, bool writing) {
  uint64_t bits = plait_dtype_bits(view->dtype);
  PLAIT_ASSERT(count == 0 || first + count <= view->count);
  if (!count) return;
  if (view->dimension_count)
    (writing ? unpack_strided : pack_strided)(view, first, count, packed, packed_first * bits);
  else
    move_bits(view->base, first * bits, packed, packed_first * bits, count * bits, writing);
}

void plait_view_read(const plait_view *view, uint64_t first, uint64_t count, void *packed,
                     uint64_t packed_first) {
  move(view, first, count, packed, packed_first, false);
}

void plait_view_write(const plait_view *view, uint64_t first, uint64_t count, const void *packed,
                      uint64_t packed_first) {
  move(view, first, count, (char *)packed, packed_first, true);
}
