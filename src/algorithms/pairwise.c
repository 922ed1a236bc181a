/* Pairwise exchange alltoall, with several rounds in flight at once. In round r the ranks at
 * positions p and r - p (modulo n) swap their blocks. So the ranks of a host exchange with those of
 * only one or two other hosts at a time, and an alltoall in place overwrites only the block that
 * has just been sent.
 *
 * It needs a link between every two ranks.
 *
 * Cost: for n ranks, each sends n - 1 messages for each chunk, in n / ROUNDS_AT_ONCE stages. Each
 * byte crosses one link. */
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
    plait_transfer transfer = {.peer = topology->rank_at[position],
                               .range = {position, position + 1}};
    if (transfer.peer == rank) {
      stage->own = transfer.range;
    } else {
      stage->sends[stage->send_count++] = transfer;
      stage->receives[stage->receive_count++] = transfer;
    }
  }
  return PLAIT_OK;
}
