/* The main function of a benchmark for one library. */
#ifndef PLAIT_BENCH_BENCHMARK_H
#define PLAIT_BENCH_BENCHMARK_H

#include "adapters/library.h"

/* Opens the library, measures, reports and closes it. Returns the exit status. */
int benchmark_main(int argc, char **argv, bench_library *library);

#endif
