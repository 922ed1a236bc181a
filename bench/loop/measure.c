/* A round writes fresh input, passes a barrier, times one call and checks its result. */
#include "measure.h"

#include <err.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "adapters/library.h"
#include "base/clock.h"
#include "base/common.h"
#include "local.h"
#include "meeting.h"
#include "pattern.h"

enum { FEWEST_ROUNDS = 3, PROBING_ROUNDS = 2 };

typedef struct {
  const measure_plan *plan;
  bench_pattern pattern;
  void (*run)(const bench_call *call);
  size_t wrong;
} timing_loop;

static double seconds_since(plait_time start) { return plait_time_to_seconds(plait_now() - start); }

static double time_round(timing_loop *loop) {
  pattern_write_input(&loop->pattern);
  meet_to_start();
  plait_time start = plait_now();
  loop->run(loop->pattern.call);
  double seconds = seconds_since(start);
  meet_to_finish();
  if (loop->plan->check) loop->wrong += pattern_check_output(&loop->pattern);
  return seconds;
}

/* Returns how many rounds fit the plan, or 0 for an algorithm that is hopeless beside `rival`. */
static int warm_up(timing_loop *loop, double rival) {
  const measure_plan *plan = loop->plan;
  int done = 0, rounds = plan->rounds;
  /* The first round opens links and faults pages in, so the next one tells the cost. */
  for (int goal = PLAIT_MIN(PROBING_ROUNDS, plan->warm_up); done < goal;) {
    double best[] = {INFINITY, INFINITY}; /* the call, and the whole round */
    for (; done < goal; done++) {
      plait_time start = plait_now();
      best[0] = fmin(best[0], time_round(loop));
      best[1] = fmin(best[1], seconds_since(start));
    }
    library.maximum(best, PLAIT_LENGTH(best));
    if (best[0] > 2 * rival + 0.005) return 0;
    double affordable = plan->seconds / best[1];
    goal = (int)fmin(plan->warm_up, affordable / 4);
    rounds = (int)fmin(plan->rounds, fmax(FEWEST_ROUNDS, affordable));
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
  double *times = must_allocate((size_t)rounds * sizeof *times);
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
 * each page is split among the ranks that map it, and all measure before any lets go. */
static double resident_bytes(const bench_call *call) {
  if (!call->shared) return read_bytes("/proc/self/status", "VmHWM:");
  double bytes = read_bytes("/proc/self/smaps_rollup", "Pss:");
  library.barrier();
  return bytes;
}

measurement measure(bench_call *call, const measure_plan *plan) {
  call_allocate(call);
  timing_loop loop = {.plan = plan, .pattern = pattern_create(call), .run = library.run};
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
