/* Two cursors walk the steps of a call, in an order that all ranks share. One does each step's
 * sends, and the other its receives and its reduction. The receiving cursor never passes the
 * sending one, so nothing is overwritten before it has been sent. The earliest unfinished step of
 * the whole job can always move, however little the links buffer, so there is no deadlock.
 *
 * In an allreduce, a rank sends a slice to the rank that reduces it, and gets the result back in
 * the next stage. That second message is called the reply. Over shared memory the reduction writes
 * it directly, which saves a copy. */
#include "coll/pipeline.h"

#include "coll/reduce_stage.h"

/* In the receiving cursor's `pending`: the copy of this rank's own data. */
static const uint32_t own_copy = 1U << PLAIT_FAN_MAX;

static const plait_stage *stage_at(const plait_execution *e, const plait_cursor *cursor) {
  return &e->chunking.plan->stages[cursor->stage];
}

static bool is_past(const plait_cursor *cursor, uint64_t tick, int32_t stage) {
  return cursor->tick > tick || (cursor->tick == tick && cursor->stage > stage);
}

static bool at_end(const plait_execution *e, const plait_cursor *cursor) {
  return cursor->tick >= e->tick_count;
}

/* Moves on to the next step that has a chunk. */
static const plait_stage *next_step(const plait_execution *e, plait_cursor *cursor) {
  for (;;) {
    if (++cursor->stage >= e->chunking.plan->stage_count) {
      cursor->stage = 0;
      if (++cursor->tick >= e->tick_count) return NULL;
    }
    const plait_stage *stage = stage_at(e, cursor);
    cursor->chunk = cursor->tick - e->lag * (uint64_t)stage->depth;
    if (cursor->chunk < e->chunking.chunk_count) return stage;
  }
}

static void next_send_step(plait_execution *e) {
  PLAIT_ASSERT(e->send.pending == 0);
  const plait_stage *stage = next_step(e, &e->send);
  e->send.pending = stage ? (1U << stage->send_count) - 1 : 0;
  e->ready_sends = 0;
}

static void next_receive_step(plait_execution *e) {
  PLAIT_ASSERT(e->receive.pending == 0);
  PLAIT_ASSERT(is_past(&e->send, e->receive.tick, e->receive.stage));
  const plait_stage *stage = next_step(e, &e->receive);
  e->receive.pending = stage ? (1U << stage->receive_count) - 1 : 0;
  e->held = 0;
  if (stage && !stage->reduces && !plait_range_is_empty(stage->own) &&
      !(e->call->in_place && stage->source == PLAIT_BUFFER_IN && stage->target == PLAIT_BUFFER_OUT))
    e->receive.pending |= own_copy;
}

static inline void find_slice(const plait_execution *e, plait_slice *slice, int32_t buffer,
                              uint64_t chunk, plait_range range) {
  if (buffer < 0)
    plait_slice_of_tensor(slice, &e->chunking, buffer, chunk, range);
  else
    plait_scratch_slice(&e->scratch, slice, &e->chunking, buffer, chunk, range);
}

/* In an uneven alltoall, only the two ranks of a block know its length. In an allreduce, what is
 * sent may pass on another rank's list. */
static const plait_signature *header_for(const plait_execution *e, const plait_operand *operand,
                                         int32_t block, plait_signature *copy) {
  const plait_signature *signature = &e->call->signature;
  if (!e->headers_vary) return signature;
  *copy = *signature;
  if (signature->collective == PLAIT_ALLTOALL)
    copy->count = plait_chunking_block_length(&e->chunking, operand, block);
  else if (operand == &e->call->in)
    plait_list_check_pass_on(&e->list_check, e->control, copy, e->send.stage);
  return copy;
}

/* ---- Sending ---- */

/* If the peer reduces this send into the final result and replies with that: where the reply goes.
 */
static char *place_of_reply(plait_execution *e, const plait_stage *stage,
                            const plait_transfer *transfer) {
  if (e->call->signature.collective != PLAIT_ALLREDUCE || !stage->covers_all_ranks ||
      !stage->tier_bottom || e->chunking.plan->overwrites_sent)
    return NULL;
  plait_slice slice;
  find_slice(e, &slice, PLAIT_BUFFER_OUT, e->send.chunk, transfer->range);
  return slice.span;
}

static bool try_send_zero_copy(plait_execution *e, plait_link *link, const plait_stage *stage,
                               const plait_transfer *transfer, const plait_slice *slice) {
  if (!link->transport->send_zero_copy || slice->bytes < PLAIT_ZERO_COPY_MIN) return false;
  plait_signature copy;
  plait_zero_copy_message message = {.link = link,
                                     .peer = transfer->peer,
                                     .header = header_for(e, &e->call->in, transfer->peer, &copy),
                                     .data = slice->span,
                                     .reply = place_of_reply(e, stage, transfer),
                                     .bytes = slice->bytes};
  return plait_zero_copy_send(&e->zero_copy, &e->traffic, &message);
}

/* Whether the transfer is done. The first chunk travels even if it is empty, for its signature. */
static bool try_send(plait_execution *e, const plait_stage *stage, int32_t index) {
  const plait_transfer *transfer = &stage->sends[index];
  plait_link *link = plait_execution_find_or_connect(e, transfer->peer);
  if (!link) return false;
  if (!(e->ready_sends >> index & 1)) {
    plait_slice slice;
    find_slice(e, &slice, stage->source, e->send.chunk, transfer->range);
    if (slice.count == 0 && e->send.chunk > 0) return true;
    if (e->zero_copy.count > 0 && try_send_zero_copy(e, link, stage, transfer, &slice)) return true;
    void *data = slice.span;
    if (!data && slice.count > 0) {
      data = link->transport->reserve(link, slice.bytes);
      if (!data) return false;
      plait_slice_read(&slice, &e->chunking, data);
    }
    e->outgoing[index].data = data;
    e->outgoing[index].bytes = slice.bytes;
    e->ready_sends |= 1U << index;
  }
  plait_signature copy;
  return plait_traffic_send(&e->traffic, link, header_for(e, &e->call->in, transfer->peer, &copy),
                            e->outgoing[index].data, e->outgoing[index].bytes);
}

static bool source_is_ready(const plait_execution *e, const plait_stage *stage) {
  /* Within a host, where there is no lag, an exchange runs in lockstep, so that each message can be
   * made in the buffer that the last one came in. */
  if (e->send.chunk > e->receive.chunk && stage->receive_count > 0 && e->lag == 0 &&
      e->zero_copy.count == 0)
    return false;
  if (stage->source == PLAIT_BUFFER_IN) return true;
  return is_past(&e->receive, e->send.chunk + e->lag * (uint64_t)stage[-1].depth,
                 e->send.stage - 1);
}

/* Stops after a few steps, so that a rank that only sends still notices errors and deadlines. */
static void advance_sends(plait_execution *e) {
  for (int32_t steps = 0; steps < 4 && !at_end(e, &e->send); steps++) {
    const plait_stage *stage = stage_at(e, &e->send);
    if (e->send.pending && !source_is_ready(e, stage)) return;
    for (uint32_t left = e->send.pending; left; left &= left - 1) {
      if (!try_send(e, stage, __builtin_ctz(left))) continue;
      e->send.pending &= ~(left & -left);
      e->traffic.moved = true;
    }
    if (e->send.pending) return;
    next_send_step(e);
    e->traffic.moved = true;
  }
}

/* ---- Receiving ---- */

static inline bool try_receive(plait_execution *e, plait_link *link, int32_t peer, int32_t index,
                               size_t bytes, void *into) {
  plait_signature copy;
  return plait_execution_receive(e, link, peer, index, header_for(e, &e->call->out, peer, &copy),
                                 bytes, into);
}

static void write_to_large_output(plait_execution *e, const plait_slice *slice,
                                  const void *packed) {
  plait_time began = plait_now();
  (plait_copy_mode_streams(&e->copy_mode) ? plait_copy_streaming : plait_copy)(slice->span, packed,
                                                                               slice->bytes);
  plait_copy_mode_record(&e->copy_mode, slice->bytes, plait_now() - began);
}

static void write_slice(plait_execution *e, const plait_slice *slice, const void *packed) {
  bool is_final = e->receive.stage == e->chunking.plan->stage_count - 1;
  if (e->may_stream && is_final && slice->span && slice->span != packed)
    write_to_large_output(e, slice, packed);
  else
    plait_slice_write(slice, &e->chunking, packed);
}

static void copy_own(plait_execution *e, const plait_stage *stage) {
  plait_slice from, to;
  find_slice(e, &from, stage->source, e->receive.chunk, stage->own);
  find_slice(e, &to, stage->target, e->receive.chunk, stage->own);
  if (from.span) {
    write_slice(e, &to, from.span);
  } else {
    char *packed = to.span ? to.span : e->scratch.staging->source;
    plait_slice_read(&from, &e->chunking, packed);
    plait_slice_write(&to, &e->chunking, packed);
  }
}

static plait_poll_result receive_and_copy(plait_execution *e, const plait_stage *stage, bool sent) {
  if (e->receive.pending & own_copy) {
    copy_own(e, stage);
    e->receive.pending &= ~own_copy;
  }
  /* An alltoall in place receives each block over the one that is leaving. */
  bool must_hold =
      e->call->in_place && e->chunking.plan->overwrites_sent && stage->source == PLAIT_BUFFER_IN;
  for (uint32_t left = e->receive.pending; left; left &= left - 1) {
    int32_t index = __builtin_ctz(left), peer = stage->receives[index].peer;
    plait_link *link = plait_execution_find_or_connect(e, peer);
    if (!link) continue;
    plait_slice slice;
    find_slice(e, &slice, stage->target, e->receive.chunk, stage->receives[index].range);
    if (slice.count > 0 || e->receive.chunk == 0) {
      if (!try_receive(e, link, peer, index, slice.bytes, must_hold ? NULL : slice.span)) continue;
      e->held |= 1U << index;
      if (must_hold && !sent) continue;
      write_slice(e, &slice, e->incoming[index]);
      plait_traffic_release(&e->traffic, link, slice.bytes);
    }
    e->receive.pending &= ~(1U << index);
    e->traffic.moved = true;
  }
  return e->receive.pending || !sent ? PLAIT_NO_PROGRESS : PLAIT_FINISHED;
}

/* If the sends are waiting for just this result, the reduction writes it into their messages too.
 */
static void write_replies_too(plait_execution *e, const plait_stage *stage, plait_reduce_args *args,
                              size_t bytes) {
  if (!stage->covers_all_ranks || !stage->tier_bottom || at_end(e, &e->send) ||
      e->send.stage != e->receive.stage + 1 || e->send.chunk != e->receive.chunk)
    return;
  const plait_stage *next = stage + 1;
  for (int32_t index = 0; index < next->send_count; index++) {
    plait_range range = next->sends[index].range;
    plait_link *link = plait_execution_find_or_connect(e, next->sends[index].peer);
    if (range.first != stage->result.first || range.end != stage->result.end || !link ||
        !link->transport->reserve_reply)
      continue;
    void *reply = link->transport->reserve_reply(link, bytes);
    if (!reply) continue;
    args->targets[args->target_count++] = reply;
    e->outgoing[index].data = reply;
    e->outgoing[index].bytes = bytes;
    e->ready_sends |= 1U << index;
  }
}

static bool reduce_sources(plait_execution *e, const plait_stage *stage, const plait_slice *own) {
  plait_slice result;
  find_slice(e, &result, stage->target, e->receive.chunk, stage->result);
  plait_reduce_args args;
  plait_reduce_stage_prepare(e, stage, &args);
  write_replies_too(e, stage, &args, result.bytes);
  return plait_reduce_stage_run_on_slices(e, &args, stage->own_index, own, &result);
}

static plait_poll_result receive_and_reduce(plait_execution *e, const plait_stage *stage,
                                            bool sent) {
  plait_slice own;
  find_slice(e, &own, stage->source, e->receive.chunk, stage->own);
  if (own.count == 0 && e->receive.chunk > 0) {
    e->receive.pending = 0;
    return sent ? PLAIT_FINISHED : PLAIT_NO_PROGRESS;
  }
  plait_execution_receive_all(e, stage, own.bytes);
  if (e->receive.pending || !sent) return PLAIT_NO_PROGRESS;
  if (own.count > 0 && !reduce_sources(e, stage, &own)) return PLAIT_FAILED;
  next_receive_step(e);
  /* Replies leave before anything else is done, as other ranks are waiting for them. */
  if (e->ready_sends) advance_sends(e);
  plait_execution_release_all(e, stage, own.bytes);
  return PLAIT_MOVED;
}

/* ---- The whole call ---- */

/* The program may reuse its tensors only when the peers have read all that was sent zero-copy. */
static plait_poll_result finish(plait_execution *e) {
  PLAIT_ASSERT(at_end(e, &e->send));
  if (e->zero_copy.count == 0) return PLAIT_FINISHED;
  size_t before = e->zero_copy.exposed_count;
  e->unacknowledged = plait_zero_copy_unacknowledged(&e->zero_copy);
  if (e->unacknowledged >= 0)
    return e->traffic.moved || e->zero_copy.exposed_count < before ? PLAIT_MOVED
                                                                   : PLAIT_NO_PROGRESS;
  plait_zero_copy_end(&e->zero_copy);
  return PLAIT_FINISHED;
}

plait_poll_result plait_pipeline_advance(plait_execution *e) {
  advance_sends(e);
  if (!at_end(e, &e->receive)) {
    const plait_stage *stage = stage_at(e, &e->receive);
    bool sent = is_past(&e->send, e->receive.tick, e->receive.stage);
    plait_poll_result result =
        stage->reduces ? receive_and_reduce(e, stage, sent) : receive_and_copy(e, stage, sent);
    if (result == PLAIT_FAILED) return result;
    if (result == PLAIT_FINISHED) next_receive_step(e);
    e->traffic.moved |= result != PLAIT_NO_PROGRESS;
  }
  if (at_end(e, &e->receive)) return finish(e);
  return e->traffic.moved ? PLAIT_MOVED : PLAIT_NO_PROGRESS;
}

/* An output that cannot stay in the cache need not be read into it to be overwritten, unless it is
 * the input and has just been read anyway. */
static bool may_be_worth_streaming(const plait_call *call) {
  const plait_collective_info *info = &plait_collectives[call->signature.collective];
  const plait_view *out = call->out.views;
  return out && !(plait_call_may_overwrite_input(call) && info->in == info->out) &&
         plait_dtype_bytes(out->dtype, out->count) >= PLAIT_SHORTEST_STREAMED;
}

plait_status plait_pipeline_start(plait_execution *e, const plait_plan *plan,
                                  uint64_t message_bytes, int32_t lag) {
  const plait_call *call = e->call;
  PLAIT_ASSERT(e->zero_copy.count == 0);
  plait_chunking_init(&e->chunking, call, plan, message_bytes);
  e->may_stream = may_be_worth_streaming(call);
  e->headers_vary = call->signature.uneven && call->signature.collective == PLAIT_ALLTOALL;
  e->lag = e->chunking.chunk_count > 1 ? (uint64_t)lag : 0;
  plait_status status = plait_scratch_prepare(&e->scratch, &e->chunking, e->lag);
  if (status != PLAIT_OK) return status;
  e->tick_count =
      e->chunking.chunk_count + e->lag * (uint64_t)plan->stages[plan->stage_count - 1].depth;
  if (e->regions && e->regions->count > 0 &&
      !(plait_call_may_overwrite_input(call) && plan->overwrites_sent) &&
      plait_dtype_bytes(call->signature.dtype, e->chunking.length) >= PLAIT_ZERO_COPY_MIN)
    plait_zero_copy_begin(&e->zero_copy, e->regions, call);
  e->send = e->receive = (plait_cursor){.stage = -1};
  next_send_step(e);
  next_receive_step(e);
  return PLAIT_OK;
}

static void add_waits(plait_execution *e, plait_wait_list *waits, const plait_transfer *transfers,
                      uint32_t pending, short event) {
  for (; pending; pending &= pending - 1) {
    int32_t peer = transfers[__builtin_ctz(pending)].peer;
    plait_wait_entry *entry = waits->entries;
    while (entry < waits->entries + waits->count && entry->rank != peer) entry++;
    if (entry == waits->entries + waits->count)
      plait_wait_list_add(waits, e->links, PLAIT_COLLECTIVE_LINK, peer);
    entry->needed = entry->events = (short)(entry->events | event);
  }
}

void plait_pipeline_list_waits(plait_execution *e, plait_wait_list *waits) {
  if (at_end(e, &e->receive)) {
    add_waits(e, waits, &(plait_transfer){.peer = e->unacknowledged}, 1, POLLOUT);
    return;
  }
  if (!at_end(e, &e->send) && source_is_ready(e, stage_at(e, &e->send)))
    add_waits(e, waits, stage_at(e, &e->send)->sends, e->send.pending, POLLOUT);
  add_waits(e, waits, stage_at(e, &e->receive)->receives, e->receive.pending & ~own_copy & ~e->held,
            POLLIN);
}
