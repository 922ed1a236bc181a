/* Gives a call its tensors. The library provides the memory of shared ones. */
#ifndef PLAIT_BENCH_TENSORS_H
#define PLAIT_BENCH_TENSORS_H

#include "adapters/library.h"

void tensors_allocate(bench_call *call, bench_library *library);
/* Returns how many bytes of the gaps were written to. */
size_t tensors_release(bench_call *call, bench_library *library);

#endif
