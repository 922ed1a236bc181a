/* Alltoall as a direct exchange, several peers at a time. In round r the ranks at positions p and
 * r - p swap their blocks, so the ranks of a host are busy with those of one or two other hosts,
 * and an exchange in place overwrites only what has just left. Each byte crosses one link. */
#include "algorithms/plan.h"

enum { ROUNDS_AT_ONCE = 8 };

plait_status plait_plan_pairwise(plait_plan *plan, const plait_topology *topology, int32_t rank) {
  int32_t size = topology->size;
  plait_status status = plait_plan_reset(plan, (int32_t)plait_divide_up(size, ROUNDS_AT_ONCE));
  if (status != PLAIT_OK) return status;
  plan->blocks = topology->rank_at;
  plan->unit_count = size;
  plan->overwrites_sent = true;
  for (int32_t round = 0; round < size; round++) {
    if (round % ROUNDS_AT_ONCE == 0)
      plan->stages[plan->stage_count++] =
          (plait_stage){.source = PLAIT_BUFFER_IN, .target = PLAIT_BUFFER_OUT};
    plait_stage *stage = &plan->stages[plan->stage_count - 1];
    int32_t position = (round + size - topology->position_of[rank]) % size;
    plait_transfer transfer = {topology->rank_at[position], {position, position + 1}};
    if (transfer.peer == rank) {
      stage->own = transfer.range;
    } else {
      stage->sends[stage->send_count++] = transfer;
      stage->receives[stage->receive_count++] = transfer;
    }
  }
  return PLAIT_OK;
}
