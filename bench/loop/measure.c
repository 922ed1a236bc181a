/* Times a call in one stretch of rounds, and measures the memory that it needed. */
#include "measure.h"

#include <err.h>
#include <math.h>
#include <stdlib.h>

#include "base/common.h"
#include "os/tools/machine.h"
#include "tensors.h"

enum { MIN_ROUNDS = 3 };

static measurement time_rounds(timing_loop *loop) {
  int rounds = (int)fmin(loop->settings->rounds, fmax(MIN_ROUNDS, round_warm_up(loop)));
  double *times = allocate_or_exit((size_t)rounds * sizeof *times);
  for (int i = 0; i < rounds; i++) times[i] = round_run(loop);
  round_maximum(loop, times, (size_t)rounds);
  measurement result = {.algorithm = loop->prepared.algorithm, .rounds = rounds};
  result.median = round_median(times, rounds);
  result.fastest = times[0];
  free(times);
  return result;
}

/* The peak, shared pages in full. With shared tensors that would count the peers' too, so there
 * each page is split among the ranks that map it, and all measure before any frees its tensors. */
static double resident_bytes(bench_library *library, const bench_call *call) {
  size_t bytes;
  if (call->shared ? plait_os_proportional_resident_bytes(&bytes)
                   : plait_os_peak_resident_bytes(&bytes))
    err(EXIT_FAILURE, "cannot measure the resident memory");
  if (call->shared) library->barrier(library);
  return (double)bytes;
}

measurement measure(bench_library *library, bench_call *call, const measure_settings *settings) {
  tensors_allocate(call, library);
  bench_pattern pattern = pattern_create(call);
  timing_loop loop = {.library = library, .settings = settings, .pattern = &pattern};
  measurement result = {0};
  if (round_prepare(&loop, 0)) {
    result = time_rounds(&loop);
    round_release(&loop);
  }
  double tensors = (double)(call_position(call, call->allocations[0].bytes) +
                            call_position(call, call->allocations[1].bytes));
  double memory = resident_bytes(library, call) - tensors;
  pattern_destroy(&pattern);
  double worst[] = {(double)(loop.wrong + tensors_release(call, library)), memory};
  round_maximum(&loop, worst, PLAIT_LENGTH(worst));
  result.wrong = worst[0];
  result.memory = worst[1];
  return result;
}
