/* The implementations of plait_reducer.reduce, of which plait_reducer_init picks one. */
#ifndef PLAIT_REDUCE_BUILTIN_H
#define PLAIT_REDUCE_BUILTIN_H

#include "base/assert.h"
#include "reduce/reducer.h"

/* A call with only two sources needs no more workspace, and no more alignment, than this. */
enum { PLAIT_PAIR_WORKSPACE = 2 * PLAIT_ELEMENT_MAX_BYTES, PLAIT_PAIR_ALIGNMENT = 64 };

static inline void plait_reduce_assert_args(const plait_reduce_args *args) {
  PLAIT_ASSERT(args->source_count >= 1 && args->source_count <= PLAIT_REDUCE_MAX_SOURCES);
  PLAIT_ASSERT(args->target_count >= 1 && args->target_count <= PLAIT_REDUCE_MAX_TARGETS);
  PLAIT_ASSERT(!args->covers_all_ranks || args->tier_top);
}

int32_t plait_reduce_integers(const plait_reducer *reducer, const plait_reduce_args *args);
int32_t plait_reduce_floats(const plait_reducer *reducer, const plait_reduce_args *args);
int32_t plait_reduce_narrow_floats(const plait_reducer *reducer, const plait_reduce_args *args);
int32_t plait_reduce_custom(const plait_reducer *reducer, const plait_reduce_args *args);

/* The fixed order is evaluated with a stack. The `count` sources are pushed one by one, and after
 * source number `source` the top two entries are combined this many times. */
static inline int32_t plait_reduce_merges(int32_t source, int32_t count) {
  int32_t pairs = count - (1 << plait_floor_log2(count));
  if (source >= 2 * pairs) return __builtin_ctz((unsigned)(source - pairs + 1));
  return source % 2 ? 1 + __builtin_ctz((unsigned)(source / 2 + 1)) : 0;
}

/* The most entries on that stack, with PLAIT_REDUCE_MAX_SOURCES sources. */
enum { PLAIT_REDUCE_STACK_DEPTH = 13 };

#endif
