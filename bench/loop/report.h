/* Results as nccl-tests prints them, and as JSON. Only rank 0 reports. */
#ifndef PLAIT_BENCH_REPORT_H
#define PLAIT_BENCH_REPORT_H

#include <stdio.h>

#include "measure.h"
#include "options.h"

typedef struct {
  const bench_options *options;
  FILE *table, *json; /* either may be NULL */
  int results;
  bench_operation heading; /* the operation that the table is at */
} bench_report;

bench_report report_open(const bench_options *options, int size);
void report_add(bench_report *report, const bench_call *call, const measurement *result);
void report_close(bench_report *report, double wrong);

#endif
