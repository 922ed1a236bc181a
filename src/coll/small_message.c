/* Sends everything, waits for everything, and only then writes the output. */
#include "coll/small_message.h"

#include "coll/reduce_stage.h"

void plait_brief_start(plait_executor *e, const plait_plan *plan, size_t bytes) {
  e->cut.plan = plan;
  e->brief_bytes = bytes;
  e->tick_count = 1;
  e->send = (plait_cursor){.pending = (1U << plan->stages->send_count) - 1};
  e->receive = (plait_cursor){.pending = (1U << plan->stages->receive_count) - 1};
  e->held = 0;
}

static inline char *place(const plait_executor *e, const plait_operand *operand,
                          plait_extent extent, plait_range range) {
  if (e->brief_bytes == 0) return NULL;
  size_t block = extent == PLAIT_ALL_BLOCKS ? (size_t)e->cut.plan->blocks[range.first] : 0;
  return operand->views->base + block * e->brief_bytes;
}

static bool write_output(plait_executor *e, const plait_stage *stage,
                         const plait_collective_info *info) {
  const plait_call *call = e->call;
  if (stage->reduces) {
    plait_reduce_args fold;
    plait_folding_prepare(e, stage, &fold);
    fold.count = call->signature.count;
    fold.sources[stage->own_index] = place(e, &call->in, info->in, stage->own);
    fold.targets[0] = place(e, &call->out, info->out, stage->result);
    return plait_folding_run(e, &fold);
  }
  if (!plait_range_is_empty(stage->own)) {
    char *to = place(e, &call->out, info->out, stage->own);
    const char *from = place(e, &call->in, info->in, stage->own);
    if (to != from) plait_copy(to, from, e->brief_bytes);
  }
  for (int32_t index = 0; index < stage->receive_count; index++)
    plait_copy(place(e, &call->out, info->out, stage->receives[index].range), e->incoming[index],
               e->brief_bytes);
  return true;
}

plait_progress plait_brief_advance(plait_executor *e) {
  const plait_stage *stage = e->cut.plan->stages;
  const plait_signature *signature = &e->call->signature;
  const plait_collective_info *info = &plait_collectives[signature->collective];
  size_t bytes = e->brief_bytes;
  for (uint32_t left = e->send.pending; left; left &= left - 1) {
    const plait_transfer *transfer = &stage->sends[__builtin_ctz(left)];
    plait_link *link = plait_executor_link(e, transfer->peer);
    if (link && plait_traffic_send(&e->traffic, link, signature,
                                   place(e, &e->call->in, info->in, transfer->range), bytes))
      e->send.pending &= ~(left & -left);
  }
  plait_executor_hold_all(e, stage, bytes);
  if (e->send.pending | e->receive.pending) return e->traffic.moved ? PLAIT_MOVED : PLAIT_STALLED;
  if (bytes > 0 && !write_output(e, stage, info)) return PLAIT_FAILED;
  plait_executor_release_all(e, stage, bytes);
  plait_ledger_complete(&e->monitor->ledger, signature->collective);
  return PLAIT_FINISHED;
}
