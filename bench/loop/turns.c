/* Gives the series their tensors and algorithms, and runs their bursts in turn. */
#include "turns.h"

#include <err.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tensors.h"

/* A burst starts with an untimed round, which brings the library's code and buffers back into the
 * caches. From this size on, one call fills the caches anyway. */
enum { UNCACHED_BYTES = 16 << 20 };
/* A library's algorithms are ranked in this fraction of the turns. */
enum { TURNS_PER_TRIAL = 5 };

/* One algorithm of one series. */
typedef struct {
  timing_loop loop;
  int rounds; /* timed in each burst */
} burst_loop;

/* Fills `seconds` with the median round of each loop in each turn. */
static void take_turns(burst_loop *bursts, int count, int turns, double *const *seconds) {
  double *times[MAX_SERIES];
  for (int i = 0; i < count; i++)
    times[i] = allocate_or_exit((size_t)turns * (size_t)bursts[i].rounds * sizeof(double));
  for (int turn = 0; turn < turns; turn++) {
    for (int position = 0; position < count; position++) {
      /* Every other turn runs backwards, so that a steady drift favours no series. */
      int i = turn % 2 ? count - 1 - position : position;
      timing_loop *loop = &bursts[i].loop;
      double *burst = times[i] + (size_t)turn * (size_t)bursts[i].rounds;
      if (loop->pattern->call->bytes < UNCACHED_BYTES) round_run(loop);
      for (int round = 0; round < bursts[i].rounds; round++) burst[round] = round_run(loop);
    }
  }
  for (int i = 0; i < count; i++) {
    size_t rounds = (size_t)bursts[i].rounds;
    round_maximum(&bursts[i].loop, times[i], (size_t)turns * rounds);
    for (int turn = 0; turn < turns; turn++)
      seconds[i][turn] = round_median(times[i] + (size_t)turn * rounds, bursts[i].rounds);
    free(times[i]);
  }
}

static int index_of_fastest(burst_loop *bursts, int count, int turns) {
  double *seconds[MAX_SERIES] = {0}, best = INFINITY;
  for (int i = 0; i < count; i++) seconds[i] = allocate_or_exit((size_t)turns * sizeof(double));
  take_turns(bursts, count, turns, seconds);
  int fastest = 0;
  for (int i = 0; i < count; i++) {
    double median = round_median(seconds[i], turns);
    if (median < best) fastest = i;
    best = fmin(best, median);
    free(seconds[i]);
  }
  return fastest;
}

/* Warms up each of the library's algorithms, and keeps the fastest. */
static burst_loop prepare_fastest(bench_series *series, bench_pattern *pattern, int turns) {
  timing_loop loop = {
      .library = series->library, .settings = &series->settings, .pattern = pattern};
  burst_loop choices[MAX_SERIES];
  int count = 0;
  for (; count < MAX_SERIES && round_prepare(&loop, count); count++) {
    choices[count].loop = loop;
    double rounds_that_fit = round_warm_up(&choices[count].loop) / turns;
    choices[count].rounds = (int)fmin(series->settings.rounds, fmax(1, rounds_that_fit));
  }
  if (!count)
    errx(EXIT_FAILURE, "%s cannot run this %s of %zu bytes", loop.library->describe(loop.library),
         operations[pattern->call->operation].name, pattern->call->bytes);
  int trial_turns = (turns + TURNS_PER_TRIAL - 1) / TURNS_PER_TRIAL;
  int fastest = count > 1 ? index_of_fastest(choices, count, trial_turns) : 0;
  for (int i = 0; i < count; i++) {
    if (i == fastest) continue;
    choices[fastest].loop.wrong += choices[i].loop.wrong;
    round_release(&choices[i].loop);
  }
  return choices[fastest];
}

static bool same_tensors(const bench_series *left, const bench_series *right) {
  const bench_call *x = &left->call, *y = &right->call;
  return x->operation == y->operation && strcmp(x->dtype_name, y->dtype_name) == 0 &&
         strcmp(x->reduction, y->reduction) == 0 && x->root == y->root &&
         x->in_place == y->in_place && x->gap == y->gap && x->shared == y->shared &&
         (!x->shared || left->library == right->library);
}

/* Where a tensor's pages lie decides how well it fits the caches. So series that make the same call
 * use the same tensors, which the first of them owns. They share its pattern too, so the result
 * that one leaves behind is wrong for the next. */
static int owner_of_tensors(const bench_series *series, int index) {
  int owner = 0;
  while (owner < index && !same_tensors(&series[owner], &series[index])) owner++;
  return owner;
}

void turns_measure(bench_series *series, int count, size_t bytes, int turns) {
  bench_pattern patterns[MAX_SERIES];
  burst_loop bursts[MAX_SERIES];
  double *seconds[MAX_SERIES] = {0};
  for (int i = 0; i < count; i++) {
    int owner = owner_of_tensors(series, i);
    if (owner == i) {
      series[i].call.requested = bytes;
      tensors_allocate(&series[i].call, series[i].library);
      patterns[i] = pattern_create(&series[i].call);
    }
    series[i].call.bytes = series[owner].call.bytes;
    bursts[i] = prepare_fastest(&series[i], &patterns[owner], turns);
    series[i].algorithm = bursts[i].loop.prepared.algorithm;
    series[i].rounds = bursts[i].rounds;
    seconds[i] = series[i].seconds;
  }
  take_turns(bursts, count, turns, seconds);
  /* Backwards, so that an owner frees its tensors after their other users are done. */
  for (int i = count - 1; i >= 0; i--) {
    round_release(&bursts[i].loop);
    series[i].wrong = (double)bursts[i].loop.wrong;
    if (owner_of_tensors(series, i) == i) {
      pattern_destroy(&patterns[i]);
      series[i].wrong += (double)tensors_release(&series[i].call, series[i].library);
    }
    round_maximum(&bursts[i].loop, &series[i].wrong, 1);
  }
}
