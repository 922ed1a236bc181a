/* The barriers around a timed call. */
#ifndef PLAIT_BENCH_BARRIER_H
#define PLAIT_BENCH_BARRIER_H

#include "adapters/library.h"

/* With a file, which only ranks of one machine can share, the barriers are the benchmark's own and
 * so the same for every library. With NULL they are the library's. */
void barrier_open(bench_library *library, const char *file, int rank, int size);
/* Spins, so that the ranks start the call as close together as possible. */
void barrier_before_call(bench_library *library);
/* May sleep, so that a rank that has finished takes no processor time from the others. */
void barrier_after_call(bench_library *library);

#endif
