/* Measures every combination that the command line asks for. */
#include "benchmark.h"

#include <err.h>
#include <stdlib.h>

#include "barrier.h"
#include "options.h"
#include "report.h"

typedef struct {
  bench_library *library;
  const bench_options *options;
  bench_report report;
  int measured;
  double wrong;
} benchmark_state;

static void measure_sizes(benchmark_state *state, bench_call call) {
  const bench_options *options = state->options;
  bool has_data = call.operation != BARRIER;
  for (int size = 0; size < (has_data ? options->size_count : 1); size++) {
    call.requested = has_data ? options->sizes[size] : 0;
    for (int place = 0; place < options->places.count; place++) {
      call.in_place = options->places.chosen[place] == IN_PLACE;
      if (call_has(&call, ONLY_IN_PLACE | NEVER_IN_PLACE)) {
        if (place > 0) break;
        call.in_place = call_has(&call, ONLY_IN_PLACE);
      }
      measurement result = measure(state->library, &call, &options->settings);
      if (!result.algorithm) continue;
      state->measured++;
      state->wrong += result.wrong;
      if (call.rank == 0) report_add(&state->report, &call, &result);
    }
  }
}

static void measure_operation(benchmark_state *state, bench_call call) {
  const bench_options *options = state->options;
  bool reduces = call_has(&call, REDUCES);
  for (int dtype = 0; dtype < options->dtypes.count; dtype++) {
    call.dtype_name = dtype_name_at(options->dtypes.chosen[dtype]);
    plait_dtype_from_name(call.dtype_name, &call.dtype);
    for (int reduction = 0; reduction < (reduces ? options->reductions.count : 1); reduction++) {
      call.reduction = reduces ? reduction_name_at(options->reductions.chosen[reduction]) : "none";
      if (call_is_defined(&call)) measure_sizes(state, call);
    }
  }
}

int benchmark_main(int argc, char **argv, bench_library *library) {
  static bench_options options;
  options_parse(argc, argv, &options);
  bench_call call = {.root = options.root,
                     .gap = options.gap,
                     .shared = options.shared,
                     .compression = options.compression};
  if ((call.shared || call.compression) && !library->allocate_shared)
    errx(EXIT_USAGE, "only plait has --shared and --compress");
  library->open(library, &call.rank, &call.size);
  benchmark_state state = {.library = library, .options = &options};
  if (call.root >= call.size) {
    library->close(library);
    errx(EXIT_USAGE, "-r %d is no rank of a job of %d", call.root, call.size);
  }
  barrier_open(library, options.barrier_file, call.rank, call.size);
  if (call.rank == 0) state.report = report_open(&options, library->describe(library), call.size);
  for (int i = 0; i < options.operations.count; i++) {
    call.operation = options.operations.chosen[i];
    measure_operation(&state, call);
  }
  if (call.rank == 0) report_close(&state.report, state.wrong);
  library->close(library);
  if (!state.measured)
    errx(EXIT_USAGE,
         "nothing to measure: this collective, dtype, reduction and layout don't go "
         "together");
  return state.wrong > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
