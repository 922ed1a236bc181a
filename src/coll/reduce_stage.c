/* A strided piece is folded where it lies if its runs are long, and through a packed copy if not.
 */
#include "coll/reduce_stage.h"

#include "base/copy.h"
#include "tensor/runs.h"

/* Below this a call of the kernel for each run costs more than the copies that it saves. */
enum { SHORTEST_RUN_BYTES = 512 };

void plait_folding_abort(const plait_executor *e, int32_t code) {
  plait_monitor_fail(e->monitor, PLAIT_ERR_ABORTED,
                     "%s was aborted: the reduction \"%s\" returned %d on %s",
                     plait_signature_title(&e->call->signature).text, e->call->reducer.name, code,
                     plait_monitor_name(e->monitor, e->ports->rank).text);
}

/* The elements of a piece that are back to back from here on. */
typedef struct {
  char *address;
  uint64_t count;
  size_t element_bytes;
  const plait_view *view; /* NULL for a piece that has a span */
  plait_run run;
} stretch;

static bool begin_stretch(stretch *s, const plait_piece *piece) {
  s->address = piece->span;
  s->count = piece->count;
  s->element_bytes = piece->bytes / piece->count;
  s->view = NULL;
  if (piece->span) return true;
  if (!piece->operand || piece->operand->view_count > 1 || !plait_range_is_empty(piece->blocks))
    return false;
  const plait_view *view = s->view = piece->operand->views;
  if (view->run * s->element_bytes < SHORTEST_RUN_BYTES) return false;
  plait_run_seek(&s->run, view, piece->first / view->run);
  s->address = s->run.address + piece->first % view->run * s->element_bytes;
  s->count = view->run - piece->first % view->run;
  return true;
}

static inline void shorten_stretch(stretch *s, uint64_t count) {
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

static bool fold_stretches(const plait_executor *e, plait_reduce_args *fold, int32_t own_index,
                           stretch *own, stretch *result, uint64_t left) {
  for (; left > 0; left -= fold->count) {
    fold->count = PLAIT_MIN(left, PLAIT_MIN(own->count, result->count));
    fold->sources[own_index] = own->address;
    fold->targets[0] = result->address;
    size_t bytes = fold->count * own->element_bytes;
    if (own->view) prefetch_run(own->address, own->view->dimensions->stride, bytes);
    if (!plait_folding_run(e, fold)) return false;
    for (int32_t i = 0; i < fold->source_count; i++)
      fold->sources[i] = (const char *)fold->sources[i] + bytes;
    for (int32_t i = 1; i < fold->target_count; i++)
      fold->targets[i] = (char *)fold->targets[i] + fold->count * result->element_bytes;
    shorten_stretch(own, fold->count);
    shorten_stretch(result, fold->count);
  }
  return true;
}

bool plait_folding_run_pieces(const plait_executor *e, plait_reduce_args *fold, int32_t own_index,
                              const plait_piece *own, const plait_piece *result) {
  stretch from, to;
  if (!(own->span && result->span) && plait_dtype_bits(e->call->signature.dtype) % 8 == 0 &&
      begin_stretch(&from, own) && begin_stretch(&to, result))
    return fold_stretches(e, fold, own_index, &from, &to, own->count);

  plait_staging *staging = e->scratch.staging;
  fold->count = own->count;
  if (!own->span) plait_piece_read(own, &e->cut, staging->source);
  fold->sources[own_index] = own->span ? own->span : staging->source;
  /* A result that must be unpacked is read from a reply, if there is one. */
  if (result->span)
    fold->targets[0] = result->span;
  else if (fold->target_count > 1)
    fold->targets[0] = fold->targets[--fold->target_count];
  else
    fold->targets[0] = staging->target;
  if (!plait_folding_run(e, fold)) return false;
  plait_piece_write(result, &e->cut, fold->targets[0]);
  return true;
}
