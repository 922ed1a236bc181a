/* Measures every combination that the command line asks for. */
#include <err.h>
#include <stdlib.h>

#include "adapters/library.h"
#include "meeting.h"
#include "options.h"
#include "report.h"

typedef struct {
  const bench_options *options;
  bench_report report;
  int measured;
  double wrong;
} bench_session;

static void measure_sizes(bench_session *session, bench_call call) {
  const bench_options *options = session->options;
  bool has_data = call.operation != BARRIER;
  for (int size = 0; size < (has_data ? options->size_count : 1); size++) {
    call.requested = has_data ? options->sizes[size] : 0;
    for (int place = 0; place < options->places.count; place++) {
      call.in_place = options->places.chosen[place] == IN_PLACE;
      if (call_has(&call, ONLY_IN_PLACE | NEVER_IN_PLACE)) {
        if (place > 0) break;
        call.in_place = call_has(&call, ONLY_IN_PLACE);
      }
      measurement result = measure(&call, &options->plan);
      if (!result.algorithm) continue;
      session->measured++;
      session->wrong += result.wrong;
      if (call.rank == 0) report_add(&session->report, &call, &result);
    }
  }
}

static bool has_meaning(const bench_call *call) {
  const plait_reduction *reduction = plait_reduction_find(call->reduction);
  return plait_reduction_supports(reduction, call->dtype) &&
         (call->operation != KERNEL || plait_reduction_get_type(reduction) != PLAIT_REDUCTION_AVG);
}

static void measure_operation(bench_session *session, bench_call call) {
  const bench_options *options = session->options;
  bool reduces = call_has(&call, REDUCES);
  for (int dtype = 0; dtype < options->dtypes.count; dtype++) {
    call.dtype_name = dtype_name_at(options->dtypes.chosen[dtype]);
    plait_dtype_from_name(call.dtype_name, &call.dtype);
    for (int reduction = 0; reduction < (reduces ? options->reductions.count : 1); reduction++) {
      call.reduction = reduces ? reduction_name_at(options->reductions.chosen[reduction]) : "none";
      if (!reduces || has_meaning(&call)) measure_sizes(session, call);
    }
  }
}

int main(int argc, char **argv) {
  static bench_options options;
  options_parse(argc, argv, &options);
  bench_call call = {.root = options.root, .gap = options.gap, .shared = options.shared};
  if (call.shared && !library.allocate_shared) errx(EXIT_USAGE, "only plait has --shared");
  library.open(&call.rank, &call.size);
  bench_session session = {.options = &options};
  if (call.root >= call.size) {
    library.close();
    errx(EXIT_USAGE, "-r %d is no rank of a job of %d", call.root, call.size);
  }
  meeting_open(options.meeting_file, call.rank, call.size);
  if (call.rank == 0) session.report = report_open(&options, call.size);
  for (int i = 0; i < options.operations.count; i++) {
    call.operation = options.operations.chosen[i];
    measure_operation(&session, call);
  }
  if (call.rank == 0) report_close(&session.report, session.wrong);
  library.close();
  if (!session.measured)
    errx(EXIT_USAGE,
         "nothing to measure: this collective, dtype, reduction and layout don't go "
         "together");
  return session.wrong > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
