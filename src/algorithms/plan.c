/* The memory of a plan, which is kept from one call to the next. */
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

void plait_plan_free(plait_plan *plan) {
  free(plan->stages);
  *plan = (plait_plan){0};
}
