/* Ends a phase, and picks the next one's kind of store. */
#include "base/copy_mode.h"

#include <stdlib.h>

/* A shorter copy says more about the clock than about the stores. */
enum { SHORTEST_TIMED = 4096 };

static int compare(const void *left, const void *right) {
  float a = *(const float *)left, b = *(const float *)right;
  return (a > b) - (a < b);
}

/* The first phases may be slowed by page faults, so the trials come often at first. */
static bool is_trial(uint32_t phase) {
  return (phase & (phase - 1)) == 0 ? phase >= 4 : phase % PLAIT_PHASES_PER_TRIAL == 0;
}

void plait_copy_mode_record(plait_copy_mode *mode, size_t bytes, plait_time duration) {
  if (bytes < SHORTEST_TIMED) return;
  mode->samples[mode->copies++] = (float)duration / (float)bytes;
  if (mode->copies < PLAIT_COPIES_PER_PHASE) return;
  qsort(mode->samples, PLAIT_COPIES_PER_PHASE, sizeof *mode->samples, compare);
  mode->costs[mode->ordinary] = mode->samples[PLAIT_COPIES_PER_PHASE / 2];
  mode->copies = 0;
  /* A kind that has not been timed yet costs 0, and so comes next. */
  mode->ordinary = (mode->costs[true] < mode->costs[false]) != is_trial(++mode->phases);
}
