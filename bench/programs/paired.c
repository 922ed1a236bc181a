/* paired-bench: loads several libraries into the same processes, lets them take turns, and writes
 * the time of each turn as JSON. bench/compare runs it and computes the ratios. */
#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "loop/barrier.h"
#include "loop/report.h"
#include "loop/turns.h"

static const char usage[] =
    "usage: paired-bench TURNS LIBRARY [OPTION...] [+ LIBRARY [OPTION...]]...\n"
    "LIBRARY is plait, the path of a libplait.so, or, in a build with PLAIT_BENCH_PEERS, mpi,\n"
    "gloo or gloo-all. Each library with its options is one series. The options are those of\n"
    "plait-bench, with one value in each list but the sizes. The sizes, --json and --meet, which\n"
    "is required, are taken from the first series.";

typedef struct {
  int turns, series_count, library_count;
  bench_series series[MAX_SERIES];
  bench_options options[MAX_SERIES];
  /* Series that name the same library use one instance of it. */
  bench_library libraries[MAX_SERIES];
  const char *library_names[MAX_SERIES];
} paired_run;

static bench_library adapter_named(const char *name) {
  if (strcmp(name, "plait") == 0) return adapter_for_plait(NULL);
  if (strchr(name, '/')) return adapter_for_plait(name);
#ifdef PLAIT_BENCH_MPI
  if (strcmp(name, "mpi") == 0) return adapter_for_mpi();
#endif
#ifdef PLAIT_BENCH_GLOO
  if (strcmp(name, "gloo") == 0) return adapter_for_gloo(false);
  if (strcmp(name, "gloo-all") == 0) return adapter_for_gloo(true);
#endif
  errx(EXIT_USAGE, "\"%s\" is not a library of this build\n%s", name, usage);
}

static bench_library *find_or_add_library(paired_run *run, const char *name) {
  for (int i = 0; i < run->library_count; i++)
    if (strcmp(run->library_names[i], name) == 0) return &run->libraries[i];
  run->library_names[run->library_count] = name;
  run->libraries[run->library_count] = adapter_named(name);
  return &run->libraries[run->library_count++];
}

/* `words` are the library's name and its options. */
static void add_series(paired_run *run, int count, char **words) {
  if (!count) errx(EXIT_USAGE, "a series has no library\n%s", usage);
  if (run->series_count == MAX_SERIES) errx(EXIT_USAGE, "that is over %d series", MAX_SERIES);
  bench_library *library = find_or_add_library(run, words[0]);
  bench_options *options = &run->options[run->series_count];
  options_parse(count, words, options);
  if (options->operations.count > 1 || options->dtypes.count > 1 || options->reductions.count > 1 ||
      options->places.count > 1)
    errx(EXIT_USAGE, "a series has one collective, dtype, reduction and place");
  bench_call call = {.operation = options->operations.chosen[0],
                     .dtype_name = dtype_name_at(options->dtypes.chosen[0]),
                     .root = options->root,
                     .in_place = options->places.chosen[0] == IN_PLACE,
                     .shared = options->shared,
                     .compression = options->compression,
                     .gap = options->gap};
  plait_dtype_from_name(call.dtype_name, &call.dtype);
  call.reduction =
      call_has(&call, REDUCES) ? reduction_name_at(options->reductions.chosen[0]) : "none";
  if (call_has(&call, ONLY_IN_PLACE | NEVER_IN_PLACE))
    call.in_place = call_has(&call, ONLY_IN_PLACE);
  if (!call_is_defined(&call))
    errx(EXIT_USAGE, "%s of %s is not defined", call.reduction, call.dtype_name);
  if ((call.shared || call.compression) && !library->allocate_shared)
    errx(EXIT_USAGE, "only plait has --shared and --compress");
  run->series[run->series_count++] =
      (bench_series){.library = library, .call = call, .settings = options->settings};
}

static void parse(int argc, char **argv, paired_run *run) {
  if (argc < 3) errx(EXIT_USAGE, "%s", usage);
  run->turns = options_parse_count("TURNS", argv[1], 1, MAX_TURNS);
  for (int start = 2, end = 2; end <= argc; end++) {
    if (end < argc && strcmp(argv[end], "+") != 0) continue;
    add_series(run, end - start, argv + start);
    start = end + 1;
  }
  if (!run->options[0].barrier_file)
    errx(EXIT_USAGE, "--meet is required, so that every library has the same barrier");
}

/* Returns this process's rank. */
static int open_libraries(paired_run *run) {
  int rank = 0, size = 0;
  for (int i = 0; i < run->library_count; i++) {
    bench_library *library = &run->libraries[i];
    int its_rank, its_size;
    library->open(library, &its_rank, &its_size);
    if (i == 0) {
      rank = its_rank;
      size = its_size;
      barrier_open(library, run->options[0].barrier_file, rank, size);
    }
    if (its_rank != rank || its_size != size)
      errx(EXIT_FAILURE, "%s is rank %d of %d, but %s is rank %d of %d", run->library_names[i],
           its_rank, its_size, run->library_names[0], rank, size);
    barrier_after_call(library);
  }
  for (bench_series *series = run->series; series < run->series + run->series_count; series++) {
    if (series->call.root >= size)
      errx(EXIT_USAGE, "-r %d is no rank of a job of %d", series->call.root, size);
    series->call.rank = rank;
    series->call.size = size;
  }
  return rank;
}

static void write_size(FILE *json, const paired_run *run) {
  for (int i = 0; i < run->series_count; i++) {
    const bench_series *series = &run->series[i];
    fputs(i ? ",\n  {" : "\n [{", json);
    report_text_field(json, "library", series->library->describe(series->library));
    report_text_field(json, "algorithm", series->algorithm);
    fprintf(json, "\"bytes\": %zu, \"rounds\": %d, \"turns_us\": [", series->call.bytes,
            series->rounds);
    for (int turn = 0; turn < run->turns; turn++)
      fprintf(json, "%s%.4f", turn ? ", " : "", series->seconds[turn] * 1e6);
    fputs("]}", json);
  }
  fputc(']', json);
}

/* The JSON is a list of sizes, each a list of series. Only rank 0 has a file. */
static bool measure_sizes(paired_run *run, FILE *json) {
  const bench_options *options = &run->options[0];
  bool right = true;
  for (int size = 0; size < options->size_count; size++) {
    turns_measure(run->series, run->series_count, options->sizes[size], run->turns);
    for (int i = 0; i < run->series_count; i++) {
      if (run->series[i].wrong == 0) continue;
      right = false;
      if (json)
        warnx("series %d gave %.0f wrong values at %zu bytes", i + 1, run->series[i].wrong,
              options->sizes[size]);
    }
    if (!json) continue;
    fputc(size ? ',' : '[', json);
    write_size(json, run);
  }
  return right;
}

int main(int argc, char **argv) {
  static paired_run run;
  parse(argc, argv, &run);
  const char *path = run.options[0].json ? run.options[0].json : "-";
  FILE *json = open_libraries(&run) == 0 ? report_open_json(path) : NULL;
  bool right = measure_sizes(&run, json);
  if (json && (fputs("\n]\n", json) < 0 || fclose(json)))
    err(EXIT_FAILURE, "cannot write %s", path);
  barrier_after_call(&run.libraries[0]);
  for (int i = 0; i < run.library_count; i++) run.libraries[i].close(&run.libraries[i]);
  return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
