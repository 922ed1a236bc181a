/* Seeded inputs for any dtype and reduction, and their result, computed without the library. */
#ifndef PLAIT_BENCH_VALUES_H
#define PLAIT_BENCH_VALUES_H

#include "call.h"

/* In place of a rank: the reduction over all of them. */
enum { REDUCED = -1 };

/* The first `bytes` of the input of `rank`, in a job of `size`. */
void values_generate(const bench_call *call, int rank, int size, uint8_t *values, size_t bytes);
/* How many numbers differ. Only a mean, which hosts round, may be off in its last bits, and a
 * compressed result within its bound. */
size_t values_count_wrong(const bench_call *call, const uint8_t *actual, const uint8_t *expected,
                          size_t bytes);

#endif
