/* What is done to a plan before and after an algorithm fills it. Its memory is kept for the next.
 */
#include "algorithms/plan.h"

#include <stdlib.h>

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

void plait_plan_finish(plait_plan *plan) {
  plan->is_one_step = plan->stage_count == 1 && plan->stages->source == PLAIT_BUFFER_IN &&
                      plan->stages->target == PLAIT_BUFFER_OUT &&
                      (plan->blocks ? plan->most_blocks : plan->unit_count) == 1;
}

void plait_plan_free(plait_plan *plan) {
  free(plan->stages);
  *plan = (plait_plan){0};
}
