/* The sending cursor publishes. The receiving one reads a step's messages in the plan's order, and
 * counts them in `pending`. */
#include "coll/arena_steps.h"

#include <stdlib.h>

#include "base/error.h"
#include "coll/reduce_stage.h"
#include "coll/step.h"

/* Publishing further ahead of reading than this many chunks would only push data out of the cache.
 */
enum { MOST_CHUNKS_AHEAD = 1 };

static int32_t rank_of_member(const plait_execution *e, int32_t member) {
  return plait_topology_rank_on(e->topology, e->topology->host_of[e->links->rank], member);
}

static uint64_t count_of(const plait_execution *e, uint64_t chunk, plait_range range) {
  if (plait_range_is_empty(range)) return 0;
  return plait_chunking_count(&e->chunking, &e->call->in, chunk, range);
}

/* The arena holds values in the tensor's dtype, and every range starts on a byte. */
static size_t bytes_of(const plait_execution *e, uint64_t chunk, plait_range range) {
  return plait_dtype_bytes(e->call->signature.dtype, count_of(e, chunk, range));
}

/* Empty messages are left out, unless nothing else would carry the signature. */
static bool travels(const plait_execution *e, size_t bytes) {
  return bytes > 0 || e->call->signature.count == 0;
}

/* ---- Publishing ---- */

static size_t write_part(plait_execution *e, plait_arena *arena, char *to, plait_range range) {
  const plait_cursor *send = &e->in_arena.send;
  if (plait_range_is_empty(range)) return 0;
  plait_slice slice;
  plait_step_slice(e, &slice, send->step->source, send->chunk, range);
  if (slice.span)
    arena->transport->write(arena, to, slice.span, slice.bytes);
  else if (slice.count > 0)
    plait_slice_read(&slice, &e->chunking, to);
  return slice.bytes;
}

static bool try_publish(plait_execution *e, plait_arena *arena) {
  const plait_cursor *send = &e->in_arena.send;
  plait_range all = send->step->published, withheld = send->step->withheld;
  size_t bytes = bytes_of(e, send->chunk, all);
  if (plait_range_is_empty(all) || !travels(e, bytes)) {
    arena->transport->skip(arena);
    return true;
  }
  int32_t awaited = arena->transport->slowest_reader(arena);
  char *memory = arena->transport->reserve(arena, bytes);
  if (!memory) {
    /* Another reader is in the way now, so a list of waits that has just been made is stale. */
    e->traffic.moved |= arena->transport->slowest_reader(arena) != awaited;
    return false;
  }
  if (plait_range_is_empty(withheld)) withheld = (plait_range){all.end, all.end};
  plait_range before = {all.first, withheld.first}, after = {withheld.end, all.end};
  size_t written = write_part(e, arena, memory, before);
  written += write_part(e, arena, memory + bytes - bytes_of(e, send->chunk, after), after);
  plait_signature copy;
  arena->transport->publish(arena, plait_step_header(e, send, true, -1, &copy));
  return plait_traffic_count_send(&e->traffic, true, written);
}

static bool may_publish(const plait_execution *e) {
  const plait_cursor *send = &e->in_arena.send;
  return !plait_cursor_at_end(e, send) &&
         send->tick <= e->in_arena.receive.tick + MOST_CHUNKS_AHEAD &&
         plait_step_source_is_ready(e, send);
}

/* ---- Reading ---- */

/* NULL until the message has come. A message of a different call is reported as a mismatch, and
 * this call then stalls until the control plane fails it. */
static const void *try_read(plait_execution *e, plait_arena *arena, int32_t member, size_t offset,
                            size_t bytes, void *into) {
  const plait_signature *ours = &e->call->signature;
  plait_message message;
  if (!arena->transport->read(arena, member, offset, bytes, into, &message)) return NULL;
  if ((!plait_signature_equal(ours, message.header) || message.bytes != bytes) &&
      !plait_execution_accept_other_header(e, rank_of_member(e, member), e->in_arena.receive.stage,
                                           ours, bytes, &message))
    return NULL;
  plait_counter_add(&e->traffic.received, bytes);
  e->traffic.moved = true;
  return message.data;
}

static plait_poll_result read_and_copy(plait_execution *e, plait_arena *arena) {
  plait_cursor *receive = &e->in_arena.receive;
  const plait_stage *stage = receive->step;
  for (; receive->pending < (uint32_t)stage->read_count; receive->pending++) {
    const plait_arena_read *read = &stage->reads[receive->pending];
    plait_slice slice;
    plait_step_slice(e, &slice, stage->target, receive->chunk, read->range);
    if (!travels(e, slice.bytes)) continue;
    const void *data = try_read(e, arena, read->member, bytes_of(e, receive->chunk, read->preceded),
                                slice.bytes, slice.span);
    if (!data) return PLAIT_NO_PROGRESS;
    if (slice.count > 0) plait_step_write(e, receive, &slice, data);
  }
  if (plait_step_copies_own(e, stage)) plait_step_copy_own(e, receive);
  return PLAIT_FINISHED;
}

/* Every operand is the same part of another member's message. */
static plait_poll_result read_and_reduce(plait_execution *e, plait_arena *arena) {
  plait_cursor *receive = &e->in_arena.receive;
  const plait_stage *stage = receive->step;
  plait_slice own, result;
  plait_step_slice(e, &own, stage->source, receive->chunk, stage->own);
  if (!travels(e, own.bytes)) return PLAIT_FINISHED;
  size_t offset = bytes_of(e, receive->chunk, stage->reads->preceded);
  for (; receive->pending < (uint32_t)stage->read_count; receive->pending++) {
    int32_t member = stage->reads[receive->pending].member;
    e->arena_sources[member] = try_read(e, arena, member, offset, own.bytes, NULL);
    if (!e->arena_sources[member]) return PLAIT_NO_PROGRESS;
  }
  if (own.count == 0) return PLAIT_FINISHED;
  plait_step_slice(e, &result, stage->target, receive->chunk, stage->result);
  plait_reduce_args args;
  plait_reduce_stage_prepare_for(e, stage, e->arena_sources, stage->read_count + 1, &args);
  return plait_reduce_stage_run_on_slices(e, &args, stage->own_index, &own, &result)
             ? PLAIT_FINISHED
             : PLAIT_FAILED;
}

/* A step publishes before it reads, as it may overwrite its own source. */
static bool may_read(const plait_execution *e) {
  return !plait_cursor_at_end(e, &e->in_arena.receive) && plait_cursors_have_sent(&e->in_arena) &&
         plait_step_target_is_free(e, &e->in_arena.receive);
}

/* ---- All steps ---- */

plait_status plait_arena_steps_start(plait_execution *e) {
  if (!e->arena_sources) {
    int32_t members = plait_topology_ranks_on(e->topology, e->topology->host_of[e->links->rank]);
    e->arena_sources = malloc((size_t)members * sizeof *e->arena_sources);
    if (!e->arena_sources) return plait_fail_memory("the operands of a reduction");
  }
  plait_cursors *cursors = &e->in_arena;
  cursors->send = cursors->receive = (plait_cursor){.stage = -1};
  plait_cursor_advance(e, cursors, &cursors->send);
  plait_cursor_advance(e, cursors, &cursors->receive);
  return PLAIT_OK;
}

plait_poll_result plait_arena_steps_advance(plait_execution *e) {
  plait_cursors *cursors = &e->in_arena;
  plait_arena *arena = plait_link_table_find_or_open_arena(e->links);
  if (!arena) return PLAIT_NO_PROGRESS;
  while (may_publish(e) && try_publish(e, arena)) {
    plait_cursor_advance(e, cursors, &cursors->send);
    e->traffic.moved = true;
  }
  if (may_read(e)) {
    plait_poll_result result =
        (cursors->receive.step->reduces ? read_and_reduce : read_and_copy)(e, arena);
    if (result != PLAIT_FINISHED) return result;
    arena->transport->release(arena);
    cursors->receive.pending = 0;
    plait_cursor_advance(e, cursors, &cursors->receive);
    e->traffic.moved = true;
  }
  return plait_cursor_at_end(e, &cursors->receive) ? PLAIT_FINISHED : PLAIT_NO_PROGRESS;
}

static void add_wait(plait_execution *e, plait_wait_list *waits, plait_arena *arena, int32_t member,
                     short event) {
  int32_t rank = rank_of_member(e, member);
  if (rank == e->links->rank || (waits->count > 0 && waits->entries[waits->count - 1].rank == rank))
    return;
  waits->entries[waits->count++] =
      (plait_wait_entry){.rank = rank,
                         .link = arena->transport->link_to_wait_on(arena, member, event),
                         .events = event,
                         .needed = event};
}

void plait_arena_steps_list_waits(plait_execution *e, plait_wait_list *waits) {
  const plait_cursor *receive = &e->in_arena.receive;
  plait_arena *arena = plait_link_table_find_or_open_arena(e->links);
  if (!arena) {
    plait_wait_list_add_for_arena(waits, e->links);
    return;
  }
  if (may_read(e) && receive->pending < (uint32_t)receive->step->read_count)
    add_wait(e, waits, arena, receive->step->reads[receive->pending].member, POLLIN);
  if (may_publish(e)) add_wait(e, waits, arena, arena->transport->slowest_reader(arena), POLLOUT);
}
