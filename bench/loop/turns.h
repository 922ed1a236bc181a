/* Measures several series side by side. A machine's speed can change by a factor of two for seconds
 * at a time. So in each turn every series runs one short burst of rounds, and times of the same
 * turn can be compared. */
#ifndef PLAIT_BENCH_TURNS_H
#define PLAIT_BENCH_TURNS_H

#include "round.h"

enum { MAX_SERIES = 16, MAX_TURNS = 1000 };

/* One library making one kind of call. */
typedef struct {
  bench_library *library;
  bench_call call;
  measure_settings settings; /* `seconds` is for all turns together, and `rounds` for each burst */

  /* Filled by turns_measure, the same on every rank. */
  const char *algorithm;     /* the library's fastest */
  int rounds;                /* timed in each burst */
  double seconds[MAX_TURNS]; /* each burst's median round; a round takes the slowest rank's time */
  double wrong;              /* wrong numbers on the worst rank, over all rounds */
} bench_series;

/* Collective. Ends the program if a library can't make its call. */
void turns_measure(bench_series *series, int count, size_t bytes, int turns);

#endif
