/* Prepares a plan for an algorithm to fill in, and checks the result. */
#include "algorithms/plan.h"

#include <stdlib.h>

#include "base/assert.h"
#include "base/error.h"

plait_status plait_plan_reset(plait_plan *plan, int32_t stages) {
  if (stages > plan->capacity) {
    plait_plan_free(plan);
    plan->stages = malloc((size_t)stages * sizeof *plan->stages);
    if (!plan->stages) return plait_fail_memory("a plan");
    plan->capacity = stages;
  }
  *plan = (plait_plan){.stages = plan->stages,
                       .capacity = plan->capacity,
                       .unit_count = 1,
                       .fewest_parts = 1,
                       .most_blocks = 1};
  return PLAIT_OK;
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
  PLAIT_ASSERT(stage->source < 0 || plan->stages[stage->source].last_reader_depth >= stage->depth);
  PLAIT_ASSERT(stage->target == PLAIT_BUFFER_OUT || (stage->target == index && plan->has_scratch));
  PLAIT_ASSERT(is_within(stage->own, plan->unit_count));
  PLAIT_ASSERT(is_within(stage->result, plan->unit_count));
  assert_transfers(plan, stage->sends, stage->send_count, rank, size);
  assert_transfers(plan, stage->receives, stage->receive_count, rank, size);
  if (!stage->reduces) return;
  PLAIT_ASSERT(stage->own_index <= stage->receive_count);
  for (int32_t i = 0; i < stage->receive_count; i++) {
    PLAIT_ASSERT(stage->receives[i].range.first == stage->result.first);
    PLAIT_ASSERT(stage->receives[i].range.end == stage->result.end);
  }
}

void plait_plan_finish(plait_plan *plan, int32_t rank, int32_t size) {
  PLAIT_ASSERT(plan->stage_count <= plan->capacity);
  for (int32_t index = 0; index < plan->stage_count; index++) assert_stage(plan, index, rank, size);
  plan->is_one_step = plan->stage_count == 1 && plan->stages->source == PLAIT_BUFFER_IN &&
                      plan->stages->target == PLAIT_BUFFER_OUT &&
                      (plan->blocks ? plan->most_blocks : plan->unit_count) == 1;
}

void plait_plan_free(plait_plan *plan) {
  free(plan->stages);
  *plan = (plait_plan){0};
}
