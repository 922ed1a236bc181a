/* Two cursors walk the steps of a call in an order that all ranks share. The one that sends leads,
 * and the one that receives never passes it, so nothing is overwritten before it has left. The
 * earliest unfinished step of the whole job can always move, whatever the links buffer, so there is
 * no deadlock. */
#include "coll/executor.h"

#include "coll/reduce_stage.h"
#include "coll/small_message.h"

static const uint32_t own_copy = 1U << PLAIT_FAN_MAX;

static const plait_stage *stage_at(const plait_executor *e, const plait_cursor *cursor) {
  return &e->cut.plan->stages[cursor->stage];
}

static bool is_past(const plait_cursor *cursor, uint64_t tick, int32_t stage) {
  return cursor->tick > tick || (cursor->tick == tick && cursor->stage > stage);
}

static bool at_end(const plait_executor *e, const plait_cursor *cursor) {
  return cursor->tick >= e->tick_count;
}

/* Moves on to the next step that has a chunk. */
static const plait_stage *step(const plait_executor *e, plait_cursor *cursor) {
  for (;;) {
    if (++cursor->stage >= e->cut.plan->stage_count) {
      cursor->stage = 0;
      if (++cursor->tick >= e->tick_count) return NULL;
    }
    const plait_stage *stage = stage_at(e, cursor);
    cursor->chunk = cursor->tick - e->lag * (uint64_t)stage->delay;
    if (cursor->chunk < e->cut.chunk_count) return stage;
  }
}

static void step_sends(plait_executor *e) {
  const plait_stage *stage = step(e, &e->send);
  e->send.pending = stage ? (1U << stage->send_count) - 1 : 0;
  e->packed = 0;
}

static void step_receives(plait_executor *e) {
  const plait_stage *stage = step(e, &e->receive);
  e->receive.pending = stage ? (1U << stage->receive_count) - 1 : 0;
  e->held = 0;
  if (stage && !stage->reduces && !plait_range_is_empty(stage->own) &&
      !(e->call->in_place && stage->source == PLAIT_BUFFER_IN && stage->target == PLAIT_BUFFER_OUT))
    e->receive.pending |= own_copy;
}

static inline void find_piece(const plait_executor *e, plait_piece *piece, int32_t buffer,
                              uint64_t chunk, plait_range range) {
  if (buffer < 0)
    plait_piece_of_tensor(piece, &e->cut, buffer, chunk, range);
  else
    plait_scratch_piece(&e->scratch, piece, &e->cut, buffer, chunk, range);
}

/* In an uneven alltoall, only the two ranks of a block know its length. */
static const plait_signature *header_for(const plait_executor *e, const plait_operand *operand,
                                         int32_t block, plait_signature *copy) {
  const plait_signature *signature = &e->call->signature;
  if (!signature->uneven || signature->collective != PLAIT_ALLTOALL) return signature;
  *copy = *signature;
  copy->count = plait_cut_block_length(&e->cut, operand, block);
  return copy;
}

/* ---- Sending ---- */

/* If the peer folds this send into the final result and answers with that, the place for it. */
static char *place_of_reply(plait_executor *e, const plait_stage *stage,
                            const plait_transfer *transfer) {
  if (e->call->signature.collective != PLAIT_ALLREDUCE || !stage->last || !stage->opens_tier ||
      e->cut.plan->overwrites_sent)
    return NULL;
  plait_piece piece;
  find_piece(e, &piece, PLAIT_BUFFER_OUT, e->send.chunk, transfer->range);
  return piece.span;
}

static bool try_lend(plait_executor *e, plait_link *link, const plait_stage *stage,
                     const plait_transfer *transfer, const plait_piece *piece) {
  if (!link->transport->send_zero_copy || piece->bytes < PLAIT_ZERO_COPY_MIN) return false;
  plait_remote_buffer data = plait_lending_take(&e->lending, piece->span, piece->bytes);
  if (!data.region) return false;
  plait_remote_buffer reply =
      plait_lending_take(&e->lending, place_of_reply(e, stage, transfer), piece->bytes);
  plait_signature copy;
  if (!link->transport->send_zero_copy(link, header_for(e, &e->call->in, transfer->peer, &copy),
                                       data, reply, piece->bytes))
    return false;
  plait_tally(&e->traffic.sent, piece->bytes);
  return true;
}

/* Whether the transfer is done. The first chunk travels even if it is empty, for its signature. */
static bool try_send(plait_executor *e, const plait_stage *stage, int32_t index) {
  const plait_transfer *transfer = &stage->sends[index];
  plait_link *link = plait_executor_link(e, transfer->peer);
  if (!link) return false;
  if (!(e->packed >> index & 1)) {
    plait_piece piece;
    find_piece(e, &piece, stage->source, e->send.chunk, transfer->range);
    if (piece.count == 0 && e->send.chunk > 0) return true;
    if (e->lending.count > 0 && try_lend(e, link, stage, transfer, &piece)) return true;
    void *data = piece.span;
    if (!data && piece.count > 0) {
      data = link->transport->reserve(link, piece.bytes);
      if (!data) return false;
      plait_piece_read(&piece, &e->cut, data);
    }
    e->outgoing[index].data = data;
    e->outgoing[index].bytes = piece.bytes;
    e->packed |= 1U << index;
  }
  plait_signature copy;
  return plait_traffic_send(&e->traffic, link, header_for(e, &e->call->in, transfer->peer, &copy),
                            e->outgoing[index].data, e->outgoing[index].bytes);
}

static bool source_is_ready(const plait_executor *e, const plait_stage *stage) {
  /* Within a host an exchange keeps in step, so that each message can be made in the buffer that
   * the last one came in. */
  if (e->send.chunk > e->receive.chunk && stage->receive_count > 0 && e->lag == 0 &&
      e->lending.count == 0)
    return false;
  if (stage->source == PLAIT_BUFFER_IN) return true;
  return is_past(&e->receive, e->send.chunk + e->lag * (uint64_t)stage[-1].delay,
                 e->send.stage - 1);
}

/* Stops after a few steps, so that a rank that only sends still looks up from its work. */
static void advance_sends(plait_executor *e) {
  for (int32_t steps = 0; steps < 4 && !at_end(e, &e->send); steps++) {
    const plait_stage *stage = stage_at(e, &e->send);
    if (e->send.pending && !source_is_ready(e, stage)) return;
    for (uint32_t left = e->send.pending; left; left &= left - 1) {
      if (!try_send(e, stage, __builtin_ctz(left))) continue;
      e->send.pending &= ~(left & -left);
      e->traffic.moved = true;
    }
    if (e->send.pending) return;
    step_sends(e);
    e->traffic.moved = true;
  }
}

/* ---- Receiving ---- */

static inline bool try_receive(plait_executor *e, plait_link *link, int32_t peer, int32_t index,
                               size_t bytes, void *into) {
  plait_signature copy;
  return plait_executor_receive(e, link, peer, index, header_for(e, &e->call->out, peer, &copy),
                                bytes, into);
}

static void write_piece(const plait_executor *e, const plait_piece *piece, const void *packed) {
  bool is_final = e->receive.stage == e->cut.plan->stage_count - 1;
  if (e->streams && is_final && piece->span && piece->span != packed)
    plait_copy_streaming(piece->span, packed, piece->bytes);
  else
    plait_piece_write(piece, &e->cut, packed);
}

static void copy_own(plait_executor *e, const plait_stage *stage) {
  plait_piece from, to;
  find_piece(e, &from, stage->source, e->receive.chunk, stage->own);
  find_piece(e, &to, stage->target, e->receive.chunk, stage->own);
  if (from.span) {
    write_piece(e, &to, from.span);
  } else {
    char *packed = to.span ? to.span : e->scratch.staging->source;
    plait_piece_read(&from, &e->cut, packed);
    plait_piece_write(&to, &e->cut, packed);
  }
}

static plait_progress receive_copies(plait_executor *e, const plait_stage *stage, bool sent) {
  if (e->receive.pending & own_copy) {
    copy_own(e, stage);
    e->receive.pending &= ~own_copy;
  }
  /* An alltoall in place receives each block over the one that is leaving. */
  bool must_hold =
      e->call->in_place && e->cut.plan->overwrites_sent && stage->source == PLAIT_BUFFER_IN;
  for (uint32_t left = e->receive.pending; left; left &= left - 1) {
    int32_t index = __builtin_ctz(left), peer = stage->receives[index].peer;
    plait_link *link = plait_executor_link(e, peer);
    if (!link) continue;
    plait_piece piece;
    find_piece(e, &piece, stage->target, e->receive.chunk, stage->receives[index].range);
    if (piece.count > 0 || e->receive.chunk == 0) {
      if (!try_receive(e, link, peer, index, piece.bytes, must_hold ? NULL : piece.span)) continue;
      e->held |= 1U << index;
      if (must_hold && !sent) continue;
      write_piece(e, &piece, e->incoming[index]);
      plait_traffic_release(&e->traffic, link, piece.bytes);
    }
    e->receive.pending &= ~(1U << index);
    e->traffic.moved = true;
  }
  return e->receive.pending || !sent ? PLAIT_STALLED : PLAIT_FINISHED;
}

/* If the sends are waiting for just this result, the fold writes it into their messages too. */
static void add_replies(plait_executor *e, const plait_stage *stage, plait_reduce_args *fold,
                        size_t bytes) {
  if (!stage->last || !stage->opens_tier || at_end(e, &e->send) ||
      e->send.stage != e->receive.stage + 1 || e->send.chunk != e->receive.chunk)
    return;
  const plait_stage *next = stage + 1;
  for (int32_t index = 0; index < next->send_count; index++) {
    plait_range range = next->sends[index].range;
    plait_link *link = plait_executor_link(e, next->sends[index].peer);
    if (range.first != stage->result.first || range.end != stage->result.end || !link ||
        !link->transport->reserve_reply)
      continue;
    void *reply = link->transport->reserve_reply(link, bytes);
    if (!reply) continue;
    fold->targets[fold->target_count++] = reply;
    e->outgoing[index].data = reply;
    e->outgoing[index].bytes = bytes;
    e->packed |= 1U << index;
  }
}

static bool fold_sources(plait_executor *e, const plait_stage *stage, const plait_piece *own) {
  plait_piece result;
  find_piece(e, &result, stage->target, e->receive.chunk, stage->result);
  plait_reduce_args fold;
  plait_folding_prepare(e, stage, &fold);
  add_replies(e, stage, &fold, result.bytes);
  return plait_folding_run_pieces(e, &fold, stage->own_index, own, &result);
}

static plait_progress receive_fold(plait_executor *e, const plait_stage *stage, bool sent) {
  plait_piece own;
  find_piece(e, &own, stage->source, e->receive.chunk, stage->own);
  if (own.count == 0 && e->receive.chunk > 0) {
    e->receive.pending = 0;
    return sent ? PLAIT_FINISHED : PLAIT_STALLED;
  }
  plait_executor_hold_all(e, stage, own.bytes);
  if (e->receive.pending || !sent) return PLAIT_STALLED;
  if (own.count > 0 && !fold_sources(e, stage, &own)) return PLAIT_FAILED;
  step_receives(e);
  /* Replies leave before anything else is done, as other ranks are waiting for them. */
  if (e->packed) advance_sends(e);
  plait_executor_release_all(e, stage, own.bytes);
  return PLAIT_MOVED;
}

/* ---- The whole call ---- */

static bool is_owed(plait_executor *e) {
  const plait_plan *plan = e->cut.plan;
  for (const plait_stage *stage = plan->stages; stage < plan->stages + plan->stage_count; stage++) {
    for (int32_t index = 0; index < stage->send_count; index++) {
      e->debtor = stage->sends[index].peer;
      plait_link *link = plait_executor_link(e, e->debtor);
      if (link->transport->zero_copy_acknowledged && !link->transport->zero_copy_acknowledged(link))
        return true;
    }
  }
  return false;
}

static plait_progress finish(plait_executor *e) {
  if (e->lending.count > 0) {
    int32_t debtor = e->debtor;
    if (is_owed(e)) return e->traffic.moved || e->debtor != debtor ? PLAIT_MOVED : PLAIT_STALLED;
    plait_lending_end(&e->lending, false);
  }
  plait_ledger_complete(&e->monitor->ledger, e->call->signature.collective);
  return PLAIT_FINISHED;
}

/* Apart, so that a brief call does not pay for its stack frame. */
__attribute__((noinline)) static plait_progress advance_cursors(plait_executor *e) {
  advance_sends(e);
  if (!at_end(e, &e->receive)) {
    const plait_stage *stage = stage_at(e, &e->receive);
    bool sent = is_past(&e->send, e->receive.tick, e->receive.stage);
    plait_progress progress =
        stage->reduces ? receive_fold(e, stage, sent) : receive_copies(e, stage, sent);
    if (progress == PLAIT_FAILED) return progress;
    if (progress == PLAIT_FINISHED) step_receives(e);
    e->traffic.moved |= progress != PLAIT_STALLED;
  }
  if (at_end(e, &e->receive)) return finish(e);
  return e->traffic.moved ? PLAIT_MOVED : PLAIT_STALLED;
}

plait_progress plait_executor_advance(plait_executor *e) {
  if (plait_monitor_forbids(e->monitor, e->number)) return PLAIT_FAILED;
  e->traffic.moved = false;
  return e->brief ? plait_brief_advance(e) : advance_cursors(e);
}

static plait_progress fail_to_start(plait_executor *e, plait_status status) {
  plait_monitor_fail(e->monitor, status, "%s failed on %s: %s",
                     plait_signature_title(&e->call->signature).text,
                     plait_monitor_name(e->monitor, e->ports->rank).text, plait_last_error());
  return PLAIT_FAILED;
}

/* An output that cannot stay in the cache need not be read into it to be overwritten, unless it is
 * the input and has just been read anyway. */
static bool is_worth_streaming(const plait_call *call) {
  const plait_collective_info *info = &plait_collectives[call->signature.collective];
  const plait_view *out = call->out.views;
  return out && !(plait_call_may_overwrite_input(call) && info->in == info->out) &&
         plait_dtype_bytes(out->dtype, out->count) >= PLAIT_SHORTEST_STREAMED;
}

static plait_progress start_cursors(plait_executor *e, const plait_planner *planner,
                                    const plait_plan *plan) {
  const plait_call *call = e->call;
  const plait_signature *signature = &call->signature;
  plait_cut_init(&e->cut, call, plan, planner->choices[signature->collective].message_bytes);
  e->streams = is_worth_streaming(call);
  e->lag = e->cut.chunk_count > 1 ? (uint64_t)planner->lag : 0;
  plait_status status = plait_scratch_prepare(&e->scratch, &e->cut, e->lag);
  if (status != PLAIT_OK) return fail_to_start(e, status);
  e->tick_count = e->cut.chunk_count + e->lag * (uint64_t)plan->stages[plan->stage_count - 1].delay;
  if (e->regions && e->regions->count > 0 &&
      !(plait_call_may_overwrite_input(call) && plan->overwrites_sent) &&
      plait_dtype_bytes(signature->dtype, e->cut.length) >= PLAIT_ZERO_COPY_MIN)
    plait_lending_begin(&e->lending, e->regions, call);
  e->send = e->receive = (plait_cursor){.stage = -1};
  step_sends(e);
  step_receives(e);
  return PLAIT_MOVED;
}

plait_progress plait_executor_start(plait_executor *e, plait_call *call) {
  plait_signature *signature = &call->signature;
  e->call = call;
  e->number = atomic_load_explicit(&e->monitor->ledger.entered, memory_order_relaxed) + 1;
  if (plait_monitor_forbids(e->monitor, e->number)) return PLAIT_FAILED;
  plait_ledger_enter(&e->monitor->ledger, signature);
  if (signature->collective == PLAIT_REFUSED) return finish(e);

  plait_planner *planner = e->planners[signature->reduction == PLAIT_SIGNATURE_CUSTOM];
  uint64_t bytes = plait_dtype_bytes(signature->dtype, signature->count);
  const plait_plan *plan = NULL;
  plait_status status = plait_planner_get(planner, signature->collective, bytes, e->ports->rank,
                                          signature->root, &plan);
  if (status == PLAIT_OK && !e->scratch.staging) status = plait_scratch_init(&e->scratch);
  if (status != PLAIT_OK) return fail_to_start(e, status);
  if (plan->stage_count == 0) return finish(e);
  e->brief =
      plait_brief_suits(call, plan, bytes, planner->choices[signature->collective].message_bytes);
  if (!e->brief) return start_cursors(e, planner, plan);
  plait_brief_start(e, plan, bytes);
  return PLAIT_MOVED;
}

void plait_executor_abandon(plait_executor *e) { plait_lending_end(&e->lending, true); }

static void add_waits(plait_executor *e, plait_waits *waits, const plait_transfer *transfers,
                      uint32_t pending, short event) {
  for (; pending; pending &= pending - 1) {
    int32_t peer = transfers[__builtin_ctz(pending)].peer;
    plait_wait_entry *entry = waits->entries;
    while (entry < waits->entries + waits->count && entry->rank != peer) entry++;
    if (entry == waits->entries + waits->count)
      plait_waits_add(waits, e->ports, PLAIT_PORT_COLLECTIVE, peer);
    entry->needed = entry->events = (short)(entry->events | event);
  }
}

void plait_executor_list_waits(plait_executor *e, plait_waits *waits) {
  waits->call.number = e->number;
  if (at_end(e, &e->receive)) {
    add_waits(e, waits, &(plait_transfer){.peer = e->debtor}, 1, POLLOUT);
    return;
  }
  if (!at_end(e, &e->send) && source_is_ready(e, stage_at(e, &e->send)))
    add_waits(e, waits, stage_at(e, &e->send)->sends, e->send.pending, POLLOUT);
  add_waits(e, waits, stage_at(e, &e->receive)->receives, e->receive.pending & ~own_copy & ~e->held,
            POLLIN);
}

void plait_executor_init(plait_executor *executor, plait_ports *ports, plait_monitor *monitor,
                         plait_planner *by_hosts, plait_planner *by_runs, plait_regions *regions) {
  *executor = (plait_executor){
      .ports = ports, .monitor = monitor, .planners = {by_hosts, by_runs}, .regions = regions};
}

void plait_executor_free(plait_executor *executor) { plait_scratch_free(&executor->scratch); }
