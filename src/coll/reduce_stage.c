/* A strided slice is reduced where it lies if its runs are long, and through a packed copy if not.
 */
#include "coll/reduce_stage.h"

#include "base/copy.h"
#include "tensor/runs.h"

/* Below this a call of the kernel for each run costs more than the copies that it saves. */
enum { SHORTEST_RUN_BYTES = 512 };

void plait_reduce_stage_abort(const plait_execution *e, int32_t code) {
  plait_control_fail(e->control, PLAIT_ERR_ABORTED,
                     "%s was aborted: the reduction \"%s\" returned %d on %s",
                     plait_signature_title(&e->call->signature).text, e->call->reducer.name, code,
                     plait_control_own_name(e->control).text);
}

/* The elements of a slice that are back to back from here on. */
typedef struct {
  char *address;
  uint64_t count;
  size_t element_bytes;
  const plait_view *view; /* NULL for a slice that has a span */
  plait_run run;
} run_cursor;

static bool begin_runs(run_cursor *s, const plait_slice *slice) {
  s->address = slice->span;
  s->count = slice->count;
  s->element_bytes = slice->bytes / slice->count;
  s->view = NULL;
  if (slice->span) return true;
  if (!slice->operand || slice->operand->view_count > 1 || !plait_range_is_empty(slice->blocks))
    return false;
  const plait_view *view = s->view = slice->operand->views;
  if (view->run * s->element_bytes < SHORTEST_RUN_BYTES) return false;
  plait_run_seek(&s->run, view, slice->first / view->run);
  s->address = s->run.address + slice->first % view->run * s->element_bytes;
  s->count = view->run - slice->first % view->run;
  return true;
}

static inline void advance_in_runs(run_cursor *s, uint64_t count) {
  s->address += count * s->element_bytes;
  s->count -= count;
  if (s->count > 0 || !s->view) return;
  plait_run_advance(&s->run, s->view, 1);
  s->address = s->run.address;
  s->count = s->view->run;
}

/* The processor's own prefetching starts afresh after every gap, and needs about a page to get
 * going, so shorter runs are asked for ahead of time. Each line has an instruction of its own: one
 * that steps from line to line is followed into the gap. */
static inline void prefetch_run(const char *address, int64_t stride, size_t bytes) {
  enum { RUNS_AHEAD = 3, MOST_LINES = 64 };
  int64_t ahead = (int64_t)((uint64_t)stride * RUNS_AHEAD);
  uintptr_t within = ((uintptr_t)address + (uintptr_t)ahead) % PLAIT_CACHE_LINE;
  int64_t lines = (int64_t)plait_divide_up(within + bytes, PLAIT_CACHE_LINE);
  if (lines > MOST_LINES) return;
#pragma GCC unroll 64
  for (int64_t i = 0; i < MOST_LINES; i++) {
    if (i == lines) return;
    plait_prefetch(address, ahead + i * PLAIT_CACHE_LINE);
  }
}

static bool reduce_runs(const plait_execution *e, plait_reduce_args *args, int32_t own_index,
                        run_cursor *own, run_cursor *result, uint64_t left) {
  for (; left > 0; left -= args->count) {
    args->count = PLAIT_MIN(left, PLAIT_MIN(own->count, result->count));
    args->sources[own_index] = own->address;
    args->targets[0] = result->address;
    size_t bytes = args->count * own->element_bytes;
    if (own->view) prefetch_run(own->address, own->view->dimensions->stride, bytes);
    if (!plait_reduce_stage_run(e, args)) return false;
    for (int32_t i = 0; i < args->source_count; i++)
      args->sources[i] = (const char *)args->sources[i] + bytes;
    for (int32_t i = 1; i < args->target_count; i++)
      args->targets[i] = (char *)args->targets[i] + args->count * result->element_bytes;
    advance_in_runs(own, args->count);
    advance_in_runs(result, args->count);
  }
  return true;
}

bool plait_reduce_stage_run_on_slices(const plait_execution *e, plait_reduce_args *args,
                                      int32_t own_index, const plait_slice *own,
                                      const plait_slice *result) {
  run_cursor from, to;
  if (!(own->span && result->span) && plait_dtype_bits(e->call->signature.dtype) % 8 == 0 &&
      begin_runs(&from, own) && begin_runs(&to, result))
    return reduce_runs(e, args, own_index, &from, &to, own->count);

  plait_staging *staging = e->scratch.staging;
  args->count = own->count;
  if (!own->span) plait_slice_read(own, &e->chunking, staging->source);
  args->sources[own_index] = own->span ? own->span : staging->source;
  /* A result that must be unpacked is read from a reply, if there is one. */
  if (result->span)
    args->targets[0] = result->span;
  else if (args->target_count > 1)
    args->targets[0] = args->targets[--args->target_count];
  else
    args->targets[0] = staging->target;
  if (!plait_reduce_stage_run(e, args)) return false;
  plait_slice_write(result, &e->chunking, args->targets[0]);
  return true;
}
