/* The timing loop, which is the same for every library. A round writes fresh input, passes a
 * barrier, times one call and checks its result. All of these functions are collective but the
 * last. */
#ifndef PLAIT_BENCH_ROUND_H
#define PLAIT_BENCH_ROUND_H

#include "adapters/library.h"
#include "pattern.h"

typedef struct {
  int rounds, warm_up; /* upper bounds */
  double seconds;      /* that the rounds may take; infinite for no bound */
  bool check;
} measure_settings;

typedef struct {
  bench_library *library;
  const measure_settings *settings;
  bench_pattern *pattern;
  bench_prepared prepared;
  size_t wrong; /* numbers that this rank has found wrong so far */
} timing_loop;

/* Prepares the pattern's call. False if the library has no such choice of algorithm for it. */
bool round_prepare(timing_loop *loop, int choice);
void round_release(timing_loop *loop);
/* Runs one round, and returns the seconds that the call took on this rank. */
double round_run(timing_loop *loop);
/* Runs untimed rounds. Returns how many rounds fit in the settings' time, which is the same on all
 * ranks, and is infinite if the settings allow no warm-up. */
double round_warm_up(timing_loop *loop);
/* The maximum over all ranks, in place. Afterwards a rank may block in another library. */
void round_maximum(timing_loop *loop, double *values, size_t count);
/* Sorts the times, and returns their median. */
double round_median(double *times, int count);

#endif
