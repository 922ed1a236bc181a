/* Reduces with a user's function. That function overwrites its first operand and needs aligned
 * operands, so it is given copies in the workspace wherever the sources themselves cannot be used.
 */
#include "base/copy.h"
#include "reduce/builtin.h"
#include "reduce/float_mode.h"

enum { TILE_BYTES = PLAIT_ELEMENT_MAX_BYTES };
_Static_assert(PLAIT_REDUCE_STACK_DEPTH *TILE_BYTES <= PLAIT_REDUCE_WORKSPACE,
               "the stack must fit");

/* Whether `address` has the alignment that any C type of the element's size could need, up to a
 * cache line. */
static bool is_aligned(const void *address, uint32_t element_bits) {
  uintptr_t size = (element_bits % 8 ? 1 : element_bits / 8) | PLAIT_PAIR_ALIGNMENT;
  return (uintptr_t)address % (size & -size) == 0;
}

static char *stack_tile(const plait_reduce_args *args, int32_t index) {
  return (char *)args->workspace + (size_t)index * TILE_BYTES;
}

static int32_t reduce_tile(const plait_reducer *reducer, const plait_reduce_args *args,
                           uint64_t first, uint64_t count) {
  uint32_t element_bits = plait_dtype_bits(reducer->dtype);
  uint64_t at = first * element_bits, bits = count * element_bits;
  int32_t depth = 0;
  for (int32_t source = 0; source < args->source_count; source++) {
    int32_t merges = plait_reduce_merges(source, args->source_count);
    const char *value = (const char *)args->sources[source] + at / 8;
    if (!merges || at % 8 || !is_aligned(value, element_bits)) {
      PLAIT_ASSERT(depth < PLAIT_REDUCE_STACK_DEPTH);
      char *copy = stack_tile(args, depth);
      copy[(bits - 1) / 8] = 0;
      plait_copy_bits(copy, 0, args->sources[source], at, bits);
      value = copy;
    }
    for (; merges > 0; merges--) {
      char *earlier = stack_tile(args, --depth);
      int32_t failure = reducer->function(earlier, value, count, reducer->user);
      if (failure) return failure;
      value = earlier;
    }
    depth++;
  }
  PLAIT_ASSERT(depth == 1);
  for (int32_t t = 0; t < args->target_count; t++)
    plait_copy_bits(args->targets[t], at, stack_tile(args, 0), 0, bits);
  return 0;
}

static int32_t reduce_all(const plait_reducer *reducer, const plait_reduce_args *args) {
  uint32_t bits = plait_dtype_bits(reducer->dtype);
  if (args->source_count == 2 && args->target_count == 1 && args->targets[0] == args->sources[0] &&
      args->sources[0] != args->sources[1] && is_aligned(args->sources[0], bits) &&
      is_aligned(args->sources[1], bits))
    return reducer->function(args->targets[0], args->sources[1], args->count, reducer->user);

  /* With a multiple of eight elements, every tile starts on a byte. */
  uint64_t tile = TILE_BYTES * 8 / bits;
  if (tile > 8) tile -= tile % 8;
  int32_t failure = 0;
  for (uint64_t first = 0; first < args->count && !failure; first += tile)
    failure = reduce_tile(reducer, args, first, PLAIT_MIN(tile, args->count - first));
  return failure;
}

int32_t plait_reduce_custom(const plait_reducer *reducer, const plait_reduce_args *args) {
  plait_reduce_assert_args(args);
  if (!args->count) return 0;
  plait_float_mode mode = plait_float_mode_enter();
  int32_t failure = reduce_all(reducer, args);
  plait_float_mode_leave(mode);
  return failure;
}
