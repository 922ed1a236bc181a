/* Prepares a plan for an algorithm to fill in, and checks the result. */
#include "algorithms/plan.h"

#include <stdlib.h>

#include "base/assert.h"
#include "base/error.h"

plait_status plait_plan_reset(plait_plan *plan, int32_t stages) {
  free(plan->owned);
  *plan = (plait_plan){.stages = plan->stages,
                       .capacity = plan->capacity,
                       .unit_count = 1,
                       .fewest_parts = 1,
                       .most_blocks = 1};
  if (stages <= plan->capacity) return PLAIT_OK;
  free(plan->stages);
  plan->stages = malloc((size_t)stages * sizeof *plan->stages);
  plan->capacity = plan->stages ? stages : 0;
  return plan->stages ? PLAIT_OK : plait_fail_memory("a plan");
}

plait_status plait_plan_reset_owning(plait_plan *plan, int32_t stages, size_t bytes) {
  plait_status status = plait_plan_reset(plan, stages);
  if (status != PLAIT_OK) return status;
  plan->owned = malloc(bytes);
  return plan->owned ? PLAIT_OK : plait_fail_memory("a plan");
}

plait_stage *plait_plan_add(plait_plan *plan, plait_stage stage) {
  PLAIT_ASSERT(plan->stage_count < plan->capacity);
  plan->stages[plan->stage_count] = stage;
  return &plan->stages[plan->stage_count++];
}

static inline bool is_within(plait_range range, int32_t unit_count) {
  return range.first >= 0 && range.end <= unit_count;
}

static void assert_transfers(const plait_plan *plan, const plait_transfer *transfers, int32_t count,
                             int32_t rank, int32_t size) {
  PLAIT_ASSERT(count >= 0 && count < PLAIT_FAN_MAX);
  for (int32_t i = 0; i < count; i++) {
    PLAIT_ASSERT(transfers[i].peer >= 0 && transfers[i].peer < size && transfers[i].peer != rank);
    PLAIT_ASSERT(!plait_range_is_empty(transfers[i].range));
    PLAIT_ASSERT(is_within(transfers[i].range, plan->unit_count));
    /* A link has one send in progress and holds one message, so a stage uses it once each way. */
    for (int32_t j = 0; j < i; j++) PLAIT_ASSERT(transfers[j].peer != transfers[i].peer);
  }
}

static void assert_stage(const plait_plan *plan, int32_t index, int32_t rank, int32_t size) {
  const plait_stage *stage = &plan->stages[index];
  PLAIT_ASSERT(index == 0 || stage->depth >= stage[-1].depth);
  PLAIT_ASSERT(stage->source >= PLAIT_BUFFER_OUT && stage->source < index);
  PLAIT_ASSERT(stage->source == PLAIT_BUFFER_IN || stage->independent_of < index);
  PLAIT_ASSERT(stage->target == PLAIT_BUFFER_OUT || (stage->target >= 0 && stage->target <= index));
  PLAIT_ASSERT(is_within(stage->own, plan->unit_count));
  PLAIT_ASSERT(is_within(stage->result, plan->unit_count));
  PLAIT_ASSERT(stage->in_arena ? stage->send_count + stage->receive_count == 0
                               : stage->read_count == 0 && plait_range_is_empty(stage->published));
  assert_transfers(plan, stage->sends, stage->send_count, rank, size);
  assert_transfers(plan, stage->receives, stage->receive_count, rank, size);
  if (!stage->reduces || stage->is_routed) return;
  PLAIT_ASSERT(stage->own_index <= stage->receive_count + stage->read_count);
  for (int32_t i = 0; i < stage->receive_count; i++) {
    PLAIT_ASSERT(stage->receives[i].range.first == stage->result.first);
    PLAIT_ASSERT(stage->receives[i].range.end == stage->result.end);
  }
}

void plait_plan_finish(plait_plan *plan, int32_t rank, int32_t size) {
  PLAIT_ASSERT(plan->stage_count <= plan->capacity);
  for (int32_t index = 0; index < plan->stage_count; index++) {
    plait_stage *stage = &plan->stages[index];
    assert_stage(plan, index, rank, size);
    stage->window = PLAIT_MAX(stage->window, 1);
    stage->last_reader = index;
    if (stage->source >= 0) plan->stages[stage->source].last_reader = index;
    stage->buffer_range = (plait_range){0, 0};
    if (stage->target >= 0) {
      plait_range *written = &plan->stages[stage->target].buffer_range;
      *written = plait_range_spanning(*written, stage->result);
      plan->has_scratch = true;
    }
    plan->uses_arena |= stage->in_arena;
    plan->uses_links |= !stage->in_arena;
  }
  plan->is_one_step = plan->stage_count == 1 && !plan->uses_arena && !plan->route &&
                      plan->stages->source == PLAIT_BUFFER_IN &&
                      plan->stages->target == PLAIT_BUFFER_OUT &&
                      (plan->blocks ? plan->most_blocks : plan->unit_count) == 1;
}

void plait_plan_free(plait_plan *plan) {
  free(plan->stages);
  free(plan->owned);
  *plan = (plait_plan){0};
}
