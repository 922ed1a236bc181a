/* A round writes fresh input, passes a barrier, times one call and checks its result. */
#include "measure.h"

#include <err.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "adapters/library.h"
#include "barrier.h"
#include "base/clock.h"
#include "base/common.h"
#include "local.h"
#include "pattern.h"

enum { MIN_ROUNDS = 3, CALIBRATION_ROUNDS = 2 };

typedef struct {
  const measure_settings *settings;
  bench_pattern pattern;
  void (*run)(const bench_call *call);
  size_t wrong;
} timing_loop;

static double seconds_since(plait_time start) { return plait_time_to_seconds(plait_now() - start); }

static double time_round(timing_loop *loop) {
  pattern_write_input(&loop->pattern);
  barrier_before_call();
  plait_time start = plait_now();
  loop->run(loop->pattern.call);
  double seconds = seconds_since(start);
  barrier_after_call();
  if (loop->settings->check) loop->wrong += pattern_check_output(&loop->pattern);
  return seconds;
}

/* Returns how many rounds fit in the time, or 0 if the algorithm is far slower than the best one.
 */
static int warm_up(timing_loop *loop, double best_median) {
  const measure_settings *settings = loop->settings;
  int done = 0, rounds = settings->rounds;
  /* The first round opens links and faults pages in, so the next one tells the cost. */
  for (int goal = PLAIT_MIN(CALIBRATION_ROUNDS, settings->warm_up); done < goal;) {
    double best[] = {INFINITY, INFINITY}; /* the call, and the whole round */
    for (; done < goal; done++) {
      plait_time start = plait_now();
      best[0] = fmin(best[0], time_round(loop));
      best[1] = fmin(best[1], seconds_since(start));
    }
    library.maximum(best, PLAIT_LENGTH(best));
    if (best[0] > 2 * best_median + 0.005) return 0;
    double rounds_that_fit = settings->seconds / best[1];
    goal = (int)fmin(settings->warm_up, rounds_that_fit / 4);
    rounds = (int)fmin(settings->rounds, fmax(MIN_ROUNDS, rounds_that_fit));
  }
  return rounds;
}

static int compare_times(const void *left, const void *right) {
  double x = *(const double *)left, y = *(const double *)right;
  return (x > y) - (x < y);
}

static void try_algorithm(timing_loop *loop, const char *algorithm, measurement *best) {
  int rounds = warm_up(loop, best->median);
  if (!rounds) return;
  double *times = allocate_or_exit((size_t)rounds * sizeof *times);
  for (int i = 0; i < rounds; i++) times[i] = time_round(loop);
  library.maximum(times, (size_t)rounds);
  qsort(times, (size_t)rounds, sizeof *times, compare_times);
  double median = (times[(rounds - 1) / 2] + times[rounds / 2]) / 2;
  if (median < best->median)
    *best = (measurement){
        .algorithm = algorithm, .median = median, .fastest = times[0], .rounds = rounds};
  free(times);
}

static double read_bytes(const char *path, const char *field) {
  double kibibytes = 0;
  FILE *file = fopen(path, "re");
  if (!file) err(EXIT_FAILURE, "cannot read %s", path);
  for (char line[256]; fgets(line, sizeof line, file);)
    if (strncmp(line, field, strlen(field)) == 0) kibibytes = strtod(line + strlen(field), NULL);
  fclose(file);
  return kibibytes * 1024;
}

/* The peak, shared pages in full. With shared tensors that would count the peers' too, so there
 * each page is split among the ranks that map it, and all measure before any frees its tensors. */
static double resident_bytes(const bench_call *call) {
  if (!call->shared) return read_bytes("/proc/self/status", "VmHWM:");
  double bytes = read_bytes("/proc/self/smaps_rollup", "Pss:");
  library.barrier();
  return bytes;
}

measurement measure(bench_call *call, const measure_settings *settings) {
  call_allocate(call);
  timing_loop loop = {.settings = settings, .pattern = pattern_create(call), .run = library.run};
  measurement best = {.median = INFINITY};
  if (call->operation == MEMCPY || call->operation == REWRITE) {
    loop.run = local_run;
    try_algorithm(&loop, "default", &best);
  } else {
    const char *algorithm;
    for (int choice = 0; (algorithm = library.prepare(call, choice)); choice++)
      try_algorithm(&loop, algorithm, &best);
  }
  double tensors = (double)(call_position(call, call->allocations[0].bytes) +
                            call_position(call, call->allocations[1].bytes));
  double memory = resident_bytes(call) - tensors;
  pattern_destroy(&loop.pattern);
  double worst[] = {(double)(loop.wrong + call_release(call)), memory};
  library.maximum(worst, PLAIT_LENGTH(worst));
  best.wrong = worst[0];
  best.memory = worst[1];
  return best;
}
