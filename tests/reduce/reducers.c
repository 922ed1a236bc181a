/* Lists instruction sets and dtypes, and sets up calls of a reducer. */
#include "reduce/reducers.h"

extern const plait_kernels emulated_avx512_kernels;

const instruction_set *instruction_sets(void) {
  static instruction_set sets[PLAIT_ISA_AUTO + 2];
  size_t count = 0;
  for (plait_isa isa = PLAIT_ISA_SCALAR; isa < PLAIT_ISA_AUTO; isa++)
    if (plait_isa_widest(isa) == isa)
      sets[count++] = (instruction_set){plait_isa_name(isa), plait_kernels_by_isa[isa]};
#ifdef __x86_64__
  if (plait_isa_widest(PLAIT_ISA_AUTO) == PLAIT_ISA_AVX2)
    sets[count] = (instruction_set){"avx512-emulated", &emulated_avx512_kernels};
#endif
  return sets;
}

bool next_dtype(int32_t *position, DLDataType *dtype) {
  while (++*position < 64)
    if (plait_dtype_from_pjrt(*position, dtype) == PLAIT_OK) return true;
  return false;
}

bool bind_reducer(plait_reducer *reducer, const char *reduction, DLDataType dtype,
                  const plait_kernels *kernels) {
  if (plait_reducer_init(reducer, plait_reduction_find(reduction), dtype, PLAIT_ISA_SCALAR) !=
      PLAIT_OK)
    return false;
  reducer->kernels = kernels;
  return true;
}

plait_reduce_args whole_reduction(const void *sources, size_t spacing, int32_t source_count,
                                  void *target, uint64_t count) {
  static _Alignas(4096) char workspace[PLAIT_REDUCE_WORKSPACE];
  static const void *addresses[PLAIT_REDUCE_MAX_SOURCES];
  plait_reduce_args args = {.sources = addresses,
                            .targets = {target},
                            .source_count = source_count,
                            .target_count = 1,
                            .count = count,
                            .tier_bottom = true,
                            .tier_top = true,
                            .covers_all_ranks = true,
                            .tier_ranks = source_count,
                            .workspace = workspace};
  for (int32_t i = 0; i < source_count; i++)
    args.sources[i] = (const char *)sources + (size_t)i * spacing;
  return args;
}
