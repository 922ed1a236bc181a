/* Ends a phase, and picks the next one's kind of store. */
#include "base/store_choice.h"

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

void plait_store_choice_record(plait_store_choice *choice, size_t bytes, plait_time duration) {
  if (bytes < SHORTEST_TIMED) return;
  choice->samples[choice->copies++] = (float)duration / (float)bytes;
  if (choice->copies < PLAIT_COPIES_PER_PHASE) return;
  qsort(choice->samples, PLAIT_COPIES_PER_PHASE, sizeof *choice->samples, compare);
  choice->costs[choice->ordinary] = choice->samples[PLAIT_COPIES_PER_PHASE / 2];
  choice->copies = 0;
  /* A kind that has not been timed yet costs 0, and so comes next. */
  choice->ordinary = (choice->costs[true] < choice->costs[false]) != is_trial(++choice->phases);
}
