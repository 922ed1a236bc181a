/* Writes each round's input and checks its output. */
#ifndef PLAIT_BENCH_PATTERN_H
#define PLAIT_BENCH_PATTERN_H

#include "call.h"

/* A tensor repeats a short sequence of seeded values, so no second copy of it competes for the
 * cache. Each round starts elsewhere in the sequence, so a stale result is a wrong one. */
typedef struct {
  const bench_call *call;
  int contributors;
  size_t period, phase; /* bytes */
  uint8_t **sequences;  /* the reduced one, then one for each rank; made when first needed */
} bench_pattern;

bench_pattern pattern_create(const bench_call *call);
void pattern_destroy(bench_pattern *pattern);
void pattern_write_input(bench_pattern *pattern);
/* How many numbers of this rank's output are wrong. `scatters_to_front` is the library's. */
size_t pattern_check_output(bench_pattern *pattern, bool scatters_to_front);

#endif
