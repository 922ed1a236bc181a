/* The timing loop, which is the same for every library. */
#ifndef PLAIT_BENCH_MEASURE_H
#define PLAIT_BENCH_MEASURE_H

#include "call.h"

typedef struct {
  int rounds, warm_up; /* upper bounds */
  double seconds;      /* that the rounds may take; infinite for no bound */
  bool check;
} measure_settings;

/* The same on every rank. */
typedef struct {
  const char *algorithm;  /* the library's fastest, or NULL if it can't make the call */
  double median, fastest; /* seconds, of rounds that each take the slowest rank's time */
  int rounds;
  double wrong;  /* wrong numbers on the worst rank, over all rounds */
  double memory; /* peak resident bytes beyond the tensors, on the worst rank */
} measurement;

measurement measure(bench_call *call, const measure_settings *settings);

#endif
