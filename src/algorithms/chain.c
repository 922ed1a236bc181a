/* Broadcast as a pipelined chain: through one rank of each host, and from that rank through the
 * others of its host. Every byte enters and leaves a host once, and the last rank starts after as
 * many chunks as there are hosts and ranks before it. */
#include "algorithms/plan.h"

static int32_t leader(const plait_topology *topology, int32_t host, int32_t root) {
  return host == topology->host_of[root] ? root : topology->rank_at[topology->host_start[host]];
}

/* The rank `steps` further round this rank's host. */
static int32_t beside(const plait_topology *topology, int32_t rank, int32_t steps) {
  const int32_t *start = &topology->host_start[topology->host_of[rank]];
  int32_t ranks = start[1] - start[0];
  return topology
      ->rank_at[start[0] + (topology->position_of[rank] - start[0] + ranks + steps) % ranks];
}

plait_status plait_plan_chain(plait_plan *plan, const plait_topology *topology, int32_t rank,
                              int32_t root) {
  plait_status status = plait_plan_reset(plan, 2);
  if (status != PLAIT_OK) return status;
  const plait_range all = {0, 1};
  int32_t hosts = topology->host_count, host = topology->host_of[rank];
  int32_t first_here = leader(topology, host, root);

  if (rank != root) {
    int32_t previous = rank == first_here ? leader(topology, (host + hosts - 1) % hosts, root)
                                          : beside(topology, rank, -1);
    plan->stages[plan->stage_count++] = (plait_stage){.source = PLAIT_BUFFER_IN,
                                                      .target = PLAIT_BUFFER_OUT,
                                                      .result = all,
                                                      .receive_count = 1,
                                                      .receives = {{previous, all}}};
  }
  plait_stage *onward = &plan->stages[plan->stage_count];
  *onward = (plait_stage){.source = rank == root ? PLAIT_BUFFER_IN : PLAIT_BUFFER_OUT,
                          .target = PLAIT_BUFFER_OUT};
  int32_t next_leader = leader(topology, (host + 1) % hosts, root);
  if (rank == first_here && next_leader != root)
    onward->sends[onward->send_count++] = (plait_transfer){next_leader, all};
  if (beside(topology, rank, 1) != first_here)
    onward->sends[onward->send_count++] = (plait_transfer){beside(topology, rank, 1), all};
  if (onward->send_count > 0) plan->stage_count++;
  return PLAIT_OK;
}
