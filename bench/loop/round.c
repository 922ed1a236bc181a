/* Runs and times single rounds. */
#include "round.h"

#include <math.h>
#include <stdlib.h>

#include "barrier.h"
#include "base/clock.h"
#include "base/common.h"
#include "local.h"

enum { CALIBRATION_ROUNDS = 2 };

static double seconds_since(plait_time start) { return plait_time_to_seconds(plait_now() - start); }

static void run_locally(void *call) { local_run(call); }

bool round_prepare(timing_loop *loop, int choice) {
  const bench_call *call = loop->pattern->call;
  if (call->operation == MEMCPY || call->operation == REWRITE)
    loop->prepared = (bench_prepared){
        .algorithm = choice ? NULL : "default", .run = run_locally, .state = (void *)call};
  else
    loop->prepared = loop->library->prepare(loop->library, call, choice);
  return loop->prepared.algorithm != NULL;
}

void round_release(timing_loop *loop) {
  if (loop->prepared.release) loop->prepared.release(loop->prepared.state);
}

double round_run(timing_loop *loop) {
  pattern_write_input(loop->pattern);
  barrier_before_call(loop->library);
  plait_time start = plait_now();
  loop->prepared.run(loop->prepared.state);
  double seconds = seconds_since(start);
  barrier_after_call(loop->library);
  if (loop->settings->check)
    loop->wrong += pattern_check_output(loop->pattern, loop->library->scatters_to_front);
  return seconds;
}

double round_warm_up(timing_loop *loop) {
  const measure_settings *settings = loop->settings;
  double rounds_that_fit = INFINITY;
  /* The first round opens links and faults pages in, so the next one tells the cost. */
  for (int done = 0, goal = PLAIT_MIN(CALIBRATION_ROUNDS, settings->warm_up); done < goal;) {
    double fastest = INFINITY;
    for (; done < goal; done++) {
      plait_time start = plait_now();
      round_run(loop);
      fastest = fmin(fastest, seconds_since(start));
    }
    round_maximum(loop, &fastest, 1);
    rounds_that_fit = settings->seconds / fastest;
    goal = (int)fmin(settings->warm_up, rounds_that_fit / 4);
  }
  return rounds_that_fit;
}

void round_maximum(timing_loop *loop, double *values, size_t count) {
  loop->library->maximum(loop->library, values, count);
  /* MPI may return with bytes still queued for another rank. The barrier keeps it sending. */
  barrier_after_call(loop->library);
}

static int compare_times(const void *left, const void *right) {
  double x = *(const double *)left, y = *(const double *)right;
  return (x > y) - (x < y);
}

double round_median(double *times, int count) {
  qsort(times, (size_t)count, sizeof *times, compare_times);
  return (times[(count - 1) / 2] + times[count / 2]) / 2;
}
