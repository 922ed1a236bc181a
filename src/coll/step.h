/* What the steps on links and the steps in the arena have in common: walking them in order, waiting
 * for each other, and finding and copying their data. */
#ifndef PLAIT_COLL_STEP_H
#define PLAIT_COLL_STEP_H

#include "coll/execution.h"

/* ---- Cursors ---- */

static inline bool plait_cursor_is_past(const plait_cursor *cursor, uint64_t tick, int32_t stage) {
  return cursor->tick > tick || (cursor->tick == tick && cursor->stage > stage);
}

static inline bool plait_cursor_at_end(const plait_execution *e, const plait_cursor *cursor) {
  return cursor->tick >= e->tick_count;
}

/* Whether the step at the receiving cursor has done its sending. */
static inline bool plait_cursors_have_sent(const plait_cursors *cursors) {
  return plait_cursor_is_past(&cursors->send, cursors->receive.tick, cursors->receive.stage);
}

/* Moves one of `cursors` on to the next step of their kind. Gives its stage, or NULL at the end. */
static inline const plait_stage *plait_cursor_advance(const plait_execution *e,
                                                      plait_cursors *cursors,
                                                      plait_cursor *cursor) {
  const plait_plan *plan = e->chunking.plan;
  for (;;) {
    if (++cursor->stage >= plan->stage_count) {
      cursor->stage = 0;
      if (++cursor->tick >= e->tick_count) return NULL;
    }
    const plait_stage *stage = &plan->stages[cursor->stage];
    uint64_t window = (uint64_t)stage->window;
    cursor->chunk = cursor->tick - e->lag * (uint64_t)stage->depth - (window - 1);
    if (cursor->chunk >= e->chunking.chunk_count || stage->in_arena != (cursors == &e->in_arena) ||
        (window > 1 && cursor->chunk % window != 0))
      continue;
    if (!stage->is_routed) return cursor->step = stage;
    plait_stage *routed = &cursors->routed[cursor == &cursors->receive];
    *routed = *stage;
    plan->route(plan, cursor->chunk, routed);
    return cursor->step = routed;
  }
}

/* ---- What a step waits for, apart from other ranks ---- */

static inline bool plait_step_is_done(const plait_execution *e, int32_t index, uint64_t chunk) {
  const plait_stage *stage = &e->chunking.plan->stages[index];
  uint64_t window = (uint64_t)stage->window;
  uint64_t last = window > 1 ? chunk - chunk % window + window - 1 : chunk;
  return plait_cursor_is_past(stage->in_arena ? &e->in_arena.receive : &e->on_links.receive,
                              last + e->lag * (uint64_t)stage->depth, index);
}

static inline int32_t plait_step_producer(const plait_cursor *cursor) {
  return cursor->stage - 1 - cursor->step->independent_of;
}

static inline bool plait_step_source_is_ready(const plait_execution *e,
                                              const plait_cursor *cursor) {
  if (cursor->step->source == PLAIT_BUFFER_IN) return true;
  uint64_t end = PLAIT_MIN(cursor->chunk + (uint64_t)cursor->step->window, e->chunking.chunk_count);
  return plait_step_is_done(e, plait_step_producer(cursor), end - 1);
}

/* Whether the chunks that had the step's place in a scratch buffer before it have been used. Among
 * steps of one kind, the order alone sees to that. */
static inline bool plait_step_target_is_free(const plait_execution *e, const plait_cursor *cursor) {
  int32_t target = cursor->step->target;
  if (target < 0) return true;
  int32_t reader = e->chunking.plan->stages[target].last_reader;
  if (e->chunking.plan->stages[reader].in_arena == cursor->step->in_arena) return true;
  uint64_t kept = (e->scratch.buffers[target].depth - 1) * (uint64_t)cursor->step->window;
  return cursor->chunk <= kept || plait_step_is_done(e, reader, cursor->chunk - kept - 1);
}

/* ---- Data ---- */

static inline void plait_step_slice(const plait_execution *e, plait_slice *slice, int32_t buffer,
                                    uint64_t chunk, plait_range range) {
  if (buffer < 0)
    plait_slice_of_tensor(slice, &e->chunking, buffer, chunk, range);
  else
    plait_scratch_slice(&e->scratch, slice, &e->chunking, buffer, chunk, range);
}

/* Writes to a slice of the target of the step at a receiving cursor. */
void plait_step_write(plait_execution *e, const plait_cursor *cursor, const plait_slice *slice,
                      const void *packed);

/* Whether a step must copy this rank's own data to its target. */
static inline bool plait_step_copies_own(const plait_execution *e, const plait_stage *stage) {
  return !stage->reduces && !plait_range_is_empty(stage->own) &&
         !(e->call->in_place && stage->source == PLAIT_BUFFER_IN &&
           stage->target == PLAIT_BUFFER_OUT);
}

void plait_step_copy_own(plait_execution *e, const plait_cursor *cursor);

/* The header of a message that the step at `cursor` sends to or expects from `peer`. It may be made
 * in `copy`. */
const plait_signature *plait_step_varying_header(const plait_execution *e,
                                                 const plait_cursor *cursor, bool outgoing,
                                                 int32_t peer, plait_signature *copy);

static inline const plait_signature *plait_step_header(const plait_execution *e,
                                                       const plait_cursor *cursor, bool outgoing,
                                                       int32_t peer, plait_signature *copy) {
  return e->headers_vary ? plait_step_varying_header(e, cursor, outgoing, peer, copy)
                         : &e->call->signature;
}

#endif
