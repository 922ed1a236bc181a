/* What the tests of reducers share. It needs no test framework, so that it can be cross-compiled.
 */
#ifndef PLAIT_TESTS_REDUCE_REDUCERS_H
#define PLAIT_TESTS_REDUCE_REDUCERS_H

#include "reduce/kernels.h"
#include "reduce/reducer.h"

/* In the tests that try every number of sources. */
enum { MOST_SOURCES = 16 };

typedef struct {
  const char *name;
  const plait_kernels *kernels;
} instruction_set;

/* The instruction sets that can run here, scalar first. The list ends with an entry that has no
 * name. A processor with only AVX2 also gets the AVX-512 source, emulated. */
const instruction_set *instruction_sets(void);

/* Every dtype that plait knows, in turn: `for (int32_t i = 0; next_dtype(&i, &dtype);)`. */
bool next_dtype(int32_t *position, DLDataType *dtype);

/* False if the built-in reduction lacks the dtype. */
bool bind_reducer(plait_reducer *reducer, const char *reduction, DLDataType dtype,
                  const plait_kernels *kernels);

/* The arguments for a complete reduction of arrays that lie `spacing` bytes apart. They are valid
 * until the next call. */
plait_reduce_args whole_reduction(const void *sources, size_t spacing, int32_t source_count,
                                  void *target, uint64_t count);

/* Each tries every dtype and built-in reduction, and prints the first case that fails. */
bool agrees_with_scalar_at_any_length_and_position(const instruction_set *set);
bool gives_the_same_bits_in_two_levels(const instruction_set *set);
bool ignores_and_keeps_the_float_mode(const instruction_set *set);

#endif
