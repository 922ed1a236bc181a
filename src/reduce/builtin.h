/* The ways to carry out a plait_reduce_args, of which plait_reducer_init picks one. */
#ifndef PLAIT_REDUCE_BUILTIN_H
#define PLAIT_REDUCE_BUILTIN_H

#include "reduce/reducer.h"

/* All that a fold of two sources uses of its workspace, which then needs only this alignment. */
enum { PLAIT_PAIR_WORKSPACE = 2 * PLAIT_ELEMENT_MAX_BYTES, PLAIT_PAIR_ALIGNMENT = 64 };

int32_t plait_reduce_integers(const plait_reducer *reducer, const plait_reduce_args *fold);
int32_t plait_reduce_floats(const plait_reducer *reducer, const plait_reduce_args *fold);
int32_t plait_reduce_narrow_floats(const plait_reducer *reducer, const plait_reduce_args *fold);
int32_t plait_reduce_custom(const plait_reducer *reducer, const plait_reduce_args *fold);

/* The fixed order, for a stack of values: after pushing `source`, of `count`, the top two are
 * combined this many times. The stack never holds more than five. */
static inline int32_t plait_reduce_merges(int32_t source, int32_t count) {
  int32_t pairs = count - (1 << (31 - __builtin_clz((unsigned)count)));
  if (source >= 2 * pairs) return __builtin_ctz((unsigned)(source - pairs + 1));
  return source % 2 ? 1 + __builtin_ctz((unsigned)(source / 2 + 1)) : 0;
}

enum { PLAIT_REDUCE_STACK_DEPTH = 5 };

#endif
