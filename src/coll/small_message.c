/* Sends everything, waits for everything, and only then writes the output. */
#include "coll/small_message.h"

#include "coll/reduce_stage.h"

void plait_small_message_start(plait_execution *e, const plait_plan *plan, size_t bytes) {
  e->chunking.plan = plan;
  e->small_message_bytes = bytes;
  e->tick_count = 1;
  e->on_links.send =
      (plait_cursor){.pending = (1U << plan->stages->send_count) - 1, .step = plan->stages};
  e->on_links.receive =
      (plait_cursor){.pending = (1U << plan->stages->receive_count) - 1, .step = plan->stages};
  e->held = 0;
}

static inline char *address_of(const plait_execution *e, const plait_operand *operand,
                               plait_operand_kind kind, plait_range range) {
  if (e->small_message_bytes == 0) return NULL;
  size_t block = kind == PLAIT_ALL_BLOCKS ? (size_t)e->chunking.plan->blocks[range.first] : 0;
  return operand->views->base + block * e->small_message_bytes;
}

static bool write_output(plait_execution *e, const plait_stage *stage,
                         const plait_collective_info *info) {
  const plait_call *call = e->call;
  if (stage->reduces) {
    plait_reduce_args args;
    plait_reduce_stage_prepare(e, stage, &args);
    args.count = call->signature.count;
    args.sources[stage->own_index] = address_of(e, &call->in, info->in, stage->own);
    args.targets[0] = address_of(e, &call->out, info->out, stage->result);
    return plait_reduce_stage_run(e, &args);
  }
  if (!plait_range_is_empty(stage->own)) {
    char *to = address_of(e, &call->out, info->out, stage->own);
    const char *from = address_of(e, &call->in, info->in, stage->own);
    if (to != from) plait_copy(to, from, e->small_message_bytes);
  }
  for (int32_t index = 0; index < stage->receive_count; index++)
    plait_copy(address_of(e, &call->out, info->out, stage->receives[index].range),
               e->incoming[index], e->small_message_bytes);
  return true;
}

plait_poll_result plait_small_message_advance(plait_execution *e) {
  const plait_stage *stage = e->chunking.plan->stages;
  const plait_signature *signature = &e->call->signature;
  const plait_collective_info *info = &plait_collectives[signature->collective];
  size_t bytes = e->small_message_bytes;
  for (uint32_t left = e->on_links.send.pending; left; left &= left - 1) {
    const plait_transfer *transfer = &stage->sends[__builtin_ctz(left)];
    plait_link *link = plait_execution_find_or_connect(e, transfer->peer);
    if (link && plait_traffic_send(&e->traffic, link, signature,
                                   address_of(e, &e->call->in, info->in, transfer->range), bytes))
      e->on_links.send.pending &= ~(left & -left);
  }
  plait_execution_receive_all(e, stage, bytes);
  if (e->on_links.send.pending | e->on_links.receive.pending)
    return e->traffic.moved ? PLAIT_MOVED : PLAIT_NO_PROGRESS;
  if (bytes > 0 && !write_output(e, stage, info)) return PLAIT_FAILED;
  plait_execution_release_all(e, stage, bytes);
  return PLAIT_FINISHED;
}
