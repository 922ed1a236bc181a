/* Folds with a user's function, which overwrites its first operand and needs aligned ones. So it
 * works on copies in the workspace wherever the sources themselves will not do. */
#include "base/copy.h"
#include "reduce/builtin.h"
#include "reduce/float_mode.h"

enum { BLOCK_BYTES = PLAIT_ELEMENT_MAX_BYTES };
_Static_assert(PLAIT_REDUCE_STACK_DEPTH *BLOCK_BYTES <= PLAIT_REDUCE_WORKSPACE,
               "the stack must fit");

/* As aligned as any C type of the element's size can need, up to a cache line. */
static bool is_aligned(const void *address, uint32_t element_bits) {
  uintptr_t size = (element_bits % 8 ? 1 : element_bits / 8) | PLAIT_PAIR_ALIGNMENT;
  return (uintptr_t)address % (size & -size) == 0;
}

static char *stack_block(const plait_reduce_args *fold, int32_t place) {
  return (char *)fold->workspace + (size_t)place * BLOCK_BYTES;
}

static int32_t fold_block(const plait_reducer *reducer, const plait_reduce_args *fold,
                          uint64_t first, uint64_t count) {
  uint32_t element_bits = plait_dtype_bits(reducer->dtype);
  uint64_t at = first * element_bits, bits = count * element_bits;
  int32_t depth = 0;
  for (int32_t source = 0; source < fold->source_count; source++) {
    int32_t merges = plait_reduce_merges(source, fold->source_count);
    const char *value = (const char *)fold->sources[source] + at / 8;
    if (!merges || at % 8 || !is_aligned(value, element_bits)) {
      char *copy = stack_block(fold, depth);
      copy[(bits - 1) / 8] = 0;
      plait_copy_bits(copy, 0, fold->sources[source], at, bits);
      value = copy;
    }
    for (; merges > 0; merges--) {
      char *earlier = stack_block(fold, --depth);
      int32_t failure = reducer->function(earlier, value, count, reducer->user);
      if (failure) return failure;
      value = earlier;
    }
    depth++;
  }
  for (int32_t t = 0; t < fold->target_count; t++)
    plait_copy_bits(fold->targets[t], at, stack_block(fold, 0), 0, bits);
  return 0;
}

static int32_t fold_all(const plait_reducer *reducer, const plait_reduce_args *fold) {
  uint32_t bits = plait_dtype_bits(reducer->dtype);
  if (fold->source_count == 2 && fold->target_count == 1 && fold->targets[0] == fold->sources[0] &&
      fold->sources[0] != fold->sources[1] && is_aligned(fold->sources[0], bits) &&
      is_aligned(fold->sources[1], bits))
    return reducer->function(fold->targets[0], fold->sources[1], fold->count, reducer->user);

  /* With a multiple of eight elements, every block starts on a byte. */
  uint64_t block = BLOCK_BYTES * 8 / bits;
  if (block > 8) block -= block % 8;
  int32_t failure = 0;
  for (uint64_t first = 0; first < fold->count && !failure; first += block)
    failure = fold_block(reducer, fold, first, PLAIT_MIN(block, fold->count - first));
  return failure;
}

int32_t plait_reduce_custom(const plait_reducer *reducer, const plait_reduce_args *fold) {
  if (!fold->count) return 0;
  plait_float_mode mode = plait_float_mode_enter();
  int32_t failure = fold_all(reducer, fold);
  plait_float_mode_leave(mode);
  return failure;
}
