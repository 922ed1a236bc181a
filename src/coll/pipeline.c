/* Two cursors walk the steps of a call, in an order that all ranks share. One does each step's
 * sends, and the other its receives and its reduction. The receiving cursor never passes the
 * sending one, so nothing is overwritten before it has been sent.
 *
 * The steps on links and the steps in the arena each have such a pair, so that the work inside a
 * host goes on while the network is waited for. A step waits only for earlier steps. So the
 * earliest unfinished step of the whole job can always move, however little the links buffer, and
 * there is no deadlock. */
#include "coll/pipeline.h"

#include "coll/arena_steps.h"
#include "coll/link_steps.h"

/* An output that cannot stay in the cache need not be read into it to be overwritten, unless it is
 * the input and has just been read anyway. */
static bool may_be_worth_streaming(const plait_call *call) {
  const plait_collective_info *info = &plait_collectives[call->signature.collective];
  const plait_view *out = call->out.views;
  return out && !(plait_call_may_overwrite_input(call) && info->in == info->out) &&
         plait_dtype_bytes(out->dtype, out->count) >= PLAIT_SHORTEST_STREAMED;
}

static bool may_send_zero_copy(const plait_execution *e, const plait_plan *plan) {
  const plait_call *call = e->call;
  return e->regions && e->regions->count > 0 && !plan->uses_arena &&
         !(plait_call_may_overwrite_input(call) && plan->overwrites_sent) &&
         plait_dtype_bytes(call->signature.dtype, e->chunking.length) >= PLAIT_ZERO_COPY_MIN;
}

static uint64_t count_ticks(const plait_execution *e, const plait_plan *plan) {
  uint64_t most_behind = e->lag * (uint64_t)plan->stages[plan->stage_count - 1].depth;
  for (int32_t index = 0; plan->route && index < plan->stage_count; index++)
    most_behind = PLAIT_MAX(most_behind, e->lag * (uint64_t)plan->stages[index].depth +
                                             (uint64_t)plan->stages[index].window - 1);
  return e->chunking.chunk_count + most_behind;
}

plait_status plait_pipeline_start(plait_execution *e, const plait_plan *plan,
                                  uint64_t message_bytes) {
  const plait_call *call = e->call;
  PLAIT_ASSERT(e->zero_copy.count == 0);
  plait_chunking_init(&e->chunking, call, plan, message_bytes);
  e->may_stream = may_be_worth_streaming(call);
  e->headers_vary = call->signature.uneven && call->signature.collective == PLAIT_ALLTOALL;
  /* Stages with windows are in order only by their lag. */
  e->lag = e->chunking.chunk_count > 1 || plan->route ? (uint64_t)plan->lag : 0;
  e->tick_count = count_ticks(e, plan);
  plait_status status = plait_scratch_prepare(&e->scratch, &e->chunking, e->lag);
  if (status == PLAIT_OK && plan->uses_arena) status = plait_arena_steps_start(e);
  if (status != PLAIT_OK) return status;
  if (may_send_zero_copy(e, plan)) plait_zero_copy_begin(&e->zero_copy, e->regions, call);
  if (plan->uses_links) plait_link_steps_start(e);
  return PLAIT_OK;
}

plait_poll_result plait_pipeline_advance(plait_execution *e) {
  const plait_plan *plan = e->chunking.plan;
  plait_poll_result on_links = plan->uses_links ? plait_link_steps_advance(e) : PLAIT_FINISHED;
  if (on_links == PLAIT_FAILED) return PLAIT_FAILED;
  plait_poll_result in_arena = plan->uses_arena ? plait_arena_steps_advance(e) : PLAIT_FINISHED;
  if (in_arena == PLAIT_FAILED) return PLAIT_FAILED;
  if (on_links == PLAIT_FINISHED && in_arena == PLAIT_FINISHED) return PLAIT_FINISHED;
  return e->traffic.moved ? PLAIT_MOVED : PLAIT_NO_PROGRESS;
}

void plait_pipeline_list_waits(plait_execution *e, plait_wait_list *waits) {
  if (e->chunking.plan->uses_links) plait_link_steps_list_waits(e, waits);
  if (e->chunking.plan->uses_arena) plait_arena_steps_list_waits(e, waits);
}
