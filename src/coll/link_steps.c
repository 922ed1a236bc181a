/* In an allreduce, a rank sends a slice to the rank that reduces it, and gets the result back in
 * the next stage. That second message is called the reply. Over shared memory the reduction writes
 * it directly, which saves a copy. */
#include "coll/link_steps.h"

#include "coll/reduce_stage.h"
#include "coll/step.h"

/* In the receiving cursor's `pending`: the copy of this rank's own data. */
static const uint32_t own_copy = 1U << PLAIT_FAN_MAX;

static void next_send_step(plait_execution *e) {
  plait_cursor *send = &e->on_links.send;
  PLAIT_ASSERT(send->pending == 0);
  const plait_stage *stage = plait_cursor_advance(e, &e->on_links, send);
  send->pending = stage ? (1U << stage->send_count) - 1 : 0;
  e->ready_sends = 0;
}

static void next_receive_step(plait_execution *e) {
  plait_cursor *receive = &e->on_links.receive;
  PLAIT_ASSERT(receive->pending == 0 && plait_cursors_have_sent(&e->on_links));
  const plait_stage *stage = plait_cursor_advance(e, &e->on_links, receive);
  receive->pending = stage ? (1U << stage->receive_count) - 1 : 0;
  e->held = 0;
  if (stage && plait_step_copies_own(e, stage)) receive->pending |= own_copy;
}

/* ---- Sending ---- */

/* If the peer reduces this send into the final result and replies with that: where the reply goes.
 */
static char *place_of_reply(plait_execution *e, const plait_stage *stage,
                            const plait_transfer *transfer) {
  if (e->call->signature.collective != PLAIT_ALLREDUCE || !stage->covers_all_ranks ||
      !stage->tier_bottom || e->chunking.plan->overwrites_sent || stage->is_routed)
    return NULL;
  plait_slice slice;
  plait_step_slice(e, &slice, PLAIT_BUFFER_OUT, e->on_links.send.chunk, transfer->range);
  return slice.span;
}

static bool try_send_zero_copy(plait_execution *e, plait_link *link, const plait_stage *stage,
                               const plait_transfer *transfer, const plait_slice *slice) {
  if (!link->transport->send_zero_copy || slice->bytes < PLAIT_ZERO_COPY_MIN) return false;
  plait_signature copy;
  plait_zero_copy_message message = {
      .link = link,
      .peer = transfer->peer,
      .header = plait_step_header(e, &e->on_links.send, true, transfer->peer, &copy),
      .data = slice->span,
      .reply = place_of_reply(e, stage, transfer),
      .bytes = slice->bytes};
  return plait_zero_copy_send(&e->zero_copy, &e->traffic, &message);
}

/* A send that has to be repeated must stay the same, so its header is settled here too. */
static void make_ready(plait_execution *e, int32_t index, const void *data, size_t bytes) {
  const plait_cursor *send = &e->on_links.send;
  plait_ready_send *message = &e->outgoing[index];
  message->header =
      plait_step_header(e, send, true, send->step->sends[index].peer, &message->header_copy);
  message->data = data;
  message->bytes = bytes;
  e->ready_sends |= 1U << index;
}

/* Whether the transfer is done. The first chunk travels even if it is empty, for its signature. */
static bool try_send(plait_execution *e, const plait_stage *stage, int32_t index) {
  const plait_transfer *transfer = &stage->sends[index];
  plait_link *link = NULL;
  if (!(e->ready_sends >> index & 1)) {
    uint64_t chunk = e->on_links.send.chunk + (uint64_t)transfer->chunk;
    plait_slice slice;
    plait_step_slice(e, &slice, stage->source, chunk, transfer->range);
    if (slice.count == 0 && chunk > 0) return true;
    link = plait_execution_find_or_connect(e, transfer->peer);
    if (!link) return false;
    if (e->zero_copy.count > 0 && try_send_zero_copy(e, link, stage, transfer, &slice)) return true;
    void *data = slice.span;
    if (!data && slice.count > 0) {
      data = link->transport->reserve(link, slice.bytes);
      if (!data) return false;
      plait_slice_read(&slice, &e->chunking, data);
    }
    make_ready(e, index, data, slice.bytes);
  } else {
    link = plait_execution_find_or_connect(e, transfer->peer);
  }
  const plait_ready_send *message = &e->outgoing[index];
  return plait_traffic_send(&e->traffic, link, message->header, message->data, message->bytes);
}

static bool may_send(const plait_execution *e) {
  const plait_cursor *send = &e->on_links.send;
  const plait_stage *stage = send->step;
  /* With nothing to send, a step need not wait for its source here, as the receiving cursor comes
   * to it only after the steps before it. That does not cover steps in the arena. */
  if (!send->pending && !e->chunking.plan->uses_arena) return true;
  /* Within a host, where there is no lag, an exchange runs in lockstep, so that each message can be
   * made in the buffer that the last one came in. */
  if (send->pending && send->chunk > e->on_links.receive.chunk && stage->receive_count > 0 &&
      e->lag == 0 && e->zero_copy.count == 0)
    return false;
  return plait_step_source_is_ready(e, send);
}

/* Stops after a few steps, so that a rank that only sends still notices errors and deadlines. */
static void advance_sends(plait_execution *e) {
  plait_cursor *send = &e->on_links.send;
  for (int32_t steps = 0; steps < 4 && !plait_cursor_at_end(e, send) && may_send(e); steps++) {
    for (uint32_t left = send->pending; left; left &= left - 1) {
      if (!try_send(e, send->step, __builtin_ctz(left))) continue;
      send->pending &= ~(left & -left);
      e->traffic.moved = true;
    }
    if (send->pending) return;
    next_send_step(e);
    e->traffic.moved = true;
  }
}

/* ---- Receiving ---- */

/* An alltoall in place receives each block over the one that is leaving. */
static bool receives_over_sent(const plait_execution *e, const plait_stage *stage) {
  return e->chunking.plan->overwrites_sent &&
         (stage->source == PLAIT_BUFFER_IN ? e->call->in_place
                                           : stage->source >= 0 && stage->source == stage->target);
}

/* Whether the transfer is done. */
static bool try_receive(plait_execution *e, const plait_stage *stage, int32_t index, bool sent) {
  const plait_cursor *receive = &e->on_links.receive;
  const plait_transfer *transfer = &stage->receives[index];
  uint64_t chunk = receive->chunk + (uint64_t)transfer->chunk;
  plait_slice slice;
  plait_step_slice(e, &slice, stage->target, chunk, transfer->range);
  if (slice.count == 0 && chunk > 0) return true;
  plait_link *link = plait_execution_find_or_connect(e, transfer->peer);
  bool must_hold = receives_over_sent(e, stage);
  plait_signature copy;
  if (!link || !plait_execution_receive(e, link, transfer->peer, index,
                                        plait_step_header(e, receive, false, transfer->peer, &copy),
                                        slice.bytes, must_hold ? NULL : slice.span))
    return false;
  e->held |= 1U << index;
  if (must_hold && !sent) return false;
  plait_step_write(e, receive, &slice, e->incoming[index]);
  plait_traffic_release(&e->traffic, link, slice.bytes);
  return true;
}

static plait_poll_result receive_and_copy(plait_execution *e, const plait_stage *stage, bool sent) {
  plait_cursor *receive = &e->on_links.receive;
  if (receive->pending & own_copy) {
    plait_step_copy_own(e, receive);
    receive->pending &= ~own_copy;
  }
  for (uint32_t left = receive->pending; left; left &= left - 1) {
    if (!try_receive(e, stage, __builtin_ctz(left), sent)) continue;
    receive->pending &= ~(left & -left);
    e->traffic.moved = true;
  }
  return receive->pending || !sent ? PLAIT_NO_PROGRESS : PLAIT_FINISHED;
}

/* If the sends are waiting for just this result, the reduction writes it into their messages too.
 */
static void write_replies_too(plait_execution *e, const plait_stage *stage, plait_reduce_args *args,
                              size_t bytes) {
  const plait_cursor *send = &e->on_links.send, *receive = &e->on_links.receive;
  if (!stage->covers_all_ranks || !stage->tier_bottom || stage->is_routed ||
      plait_cursor_at_end(e, send) || send->stage != receive->stage + 1 ||
      send->chunk != receive->chunk)
    return;
  const plait_stage *next = send->step;
  for (int32_t index = 0; index < next->send_count; index++) {
    plait_range range = next->sends[index].range;
    plait_link *link = plait_execution_find_or_connect(e, next->sends[index].peer);
    if (range.first != stage->result.first || range.end != stage->result.end || !link ||
        !link->transport->reserve_reply)
      continue;
    void *reply = link->transport->reserve_reply(link, bytes);
    if (!reply) continue;
    args->targets[args->target_count++] = reply;
    make_ready(e, index, reply, bytes);
  }
}

static bool reduce_sources(plait_execution *e, const plait_stage *stage, uint64_t chunk,
                           plait_slice *own) {
  plait_slice result;
  plait_step_slice(e, &result, stage->target, chunk, stage->result);
  if (stage->own_is_received) own->span = (char *)e->incoming[stage->receive_count - 1];
  plait_reduce_args args;
  plait_reduce_stage_prepare(e, stage, &args);
  write_replies_too(e, stage, &args, result.bytes);
  return plait_reduce_stage_run_on_slices(e, &args, stage->own_index, own, &result);
}

static plait_poll_result receive_and_reduce(plait_execution *e, const plait_stage *stage,
                                            bool sent) {
  plait_cursor *receive = &e->on_links.receive;
  uint64_t chunk = receive->chunk + (uint64_t)stage->receives->chunk;
  plait_slice own;
  plait_step_slice(e, &own, stage->source, chunk, stage->own);
  if (own.count == 0 && chunk > 0) {
    receive->pending = 0;
    return sent ? PLAIT_FINISHED : PLAIT_NO_PROGRESS;
  }
  plait_execution_receive_all(e, stage, own.bytes);
  if (receive->pending || !sent || !plait_step_target_is_free(e, receive)) return PLAIT_NO_PROGRESS;
  if (own.count > 0 && !reduce_sources(e, stage, chunk, &own)) return PLAIT_FAILED;
  /* A routed step lies in memory that the next one takes. */
  if (stage->is_routed) {
    plait_execution_release_all(e, stage, own.bytes);
    return PLAIT_FINISHED;
  }
  next_receive_step(e);
  /* Replies leave before anything else is done, as other ranks are waiting for them. */
  if (e->ready_sends) advance_sends(e);
  plait_execution_release_all(e, stage, own.bytes);
  return PLAIT_MOVED;
}

/* ---- All steps ---- */

void plait_link_steps_start(plait_execution *e) {
  e->on_links.send = e->on_links.receive = (plait_cursor){.stage = -1};
  next_send_step(e);
  next_receive_step(e);
}

/* The program may reuse its tensors only when the peers have read all that was sent zero-copy. */
static plait_poll_result finish(plait_execution *e) {
  PLAIT_ASSERT(plait_cursor_at_end(e, &e->on_links.send));
  if (e->zero_copy.count == 0) return PLAIT_FINISHED;
  size_t before = e->zero_copy.exposed_count;
  e->unacknowledged = plait_zero_copy_unacknowledged(&e->zero_copy);
  e->traffic.moved |= e->zero_copy.exposed_count < before;
  if (e->unacknowledged >= 0) return PLAIT_NO_PROGRESS;
  plait_zero_copy_end(&e->zero_copy);
  return PLAIT_FINISHED;
}

plait_poll_result plait_link_steps_advance(plait_execution *e) {
  const plait_cursor *receive = &e->on_links.receive;
  advance_sends(e);
  if (!plait_cursor_at_end(e, receive)) {
    const plait_stage *stage = receive->step;
    bool sent = plait_cursors_have_sent(&e->on_links);
    plait_poll_result result =
        stage->reduces ? receive_and_reduce(e, stage, sent) : receive_and_copy(e, stage, sent);
    if (result == PLAIT_FAILED) return result;
    if (result == PLAIT_FINISHED) next_receive_step(e);
    e->traffic.moved |= result != PLAIT_NO_PROGRESS;
  }
  return plait_cursor_at_end(e, receive) ? finish(e) : PLAIT_NO_PROGRESS;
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

void plait_link_steps_list_waits(plait_execution *e, plait_wait_list *waits) {
  const plait_cursor *send = &e->on_links.send, *receive = &e->on_links.receive;
  if (plait_cursor_at_end(e, receive)) {
    if (e->zero_copy.count > 0)
      add_waits(e, waits, &(plait_transfer){.peer = e->unacknowledged}, 1, POLLOUT);
    return;
  }
  if (!plait_cursor_at_end(e, send) && may_send(e))
    add_waits(e, waits, send->step->sends, send->pending, POLLOUT);
  add_waits(e, waits, receive->step->receives, receive->pending & ~own_copy & ~e->held, POLLIN);
}
