/* Measures one call of one library by itself. */
#ifndef PLAIT_BENCH_MEASURE_H
#define PLAIT_BENCH_MEASURE_H

#include "round.h"

/* The same on every rank. */
typedef struct {
  const char *algorithm;  /* NULL if the library can't make the call */
  double median, fastest; /* seconds, of rounds that each take the slowest rank's time */
  int rounds;
  double wrong;  /* wrong numbers on the worst rank, over all rounds */
  double memory; /* peak resident bytes beyond the tensors, on the worst rank */
} measurement;

measurement measure(bench_library *library, bench_call *call, const measure_settings *settings);

#endif
