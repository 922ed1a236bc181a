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

bench_report report_open(const bench_options *options, const char *library, int size);
void report_add(bench_report *report, const bench_call *call, const measurement *result);
void report_close(bench_report *report, double wrong);

/* Opens a file for JSON, where "-" is the standard output. Ends the program if it can't. */
FILE *report_open_json(const char *path);
/* Writes a key and its text, and the comma after them. */
void report_text_field(FILE *json, const char *key, const char *text);

#endif
