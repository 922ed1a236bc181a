/* The benchmark's command line. */
#ifndef PLAIT_BENCH_OPTIONS_H
#define PLAIT_BENCH_OPTIONS_H

#include "round.h"

enum { MAX_CHOICES = 64, MAX_SIZES = 4096, EXIT_USAGE = 2 };

/* Indices into a table of names. */
typedef struct {
  int count;
  int chosen[MAX_CHOICES];
} bench_choices;

enum { OUT_OF_PLACE, IN_PLACE };

typedef struct {
  bench_choices operations, dtypes, reductions, places;
  size_t sizes[MAX_SIZES];
  int size_count;
  int root;
  size_t gap;
  measure_settings settings;
  bool shared, memory;
  plait_compression compression;
  const char *json, *barrier_file;
} bench_options;

/* NULL past the last. */
const char *dtype_name_at(int index);
const char *reduction_name_at(int index);

/* Ends the program if the arguments are wrong, or ask for help. */
void options_parse(int argc, char **argv, bench_options *options);
/* The whole number in `text`. Ends the program, naming `flag`, if it is none or out of range. */
int options_parse_count(const char *flag, const char *text, int minimum, int maximum);

#endif
