/* Pipelined chain broadcast, for long tensors. The data passes through one leader on each host, and
 * from each leader through the other ranks of its host.
 *
 * It works for any ranks and hosts, but needs many chunks to fill its pipeline.
 *
 * Cost: every byte enters and leaves a host once. A rank sends the tensor once, and a leader at
 * most twice. The last rank starts after one message's time for each host and each rank before it
 * in the chain. */
#include "algorithms/plan.h"

static int32_t leader(const plait_topology *topology, int32_t host, int32_t root) {
  return host == topology->host_of[root] ? root : topology->rank_at[topology->host_start[host]];
}

/* The rank that is `steps` positions after `rank` on the same host, wrapping around. */
static int32_t neighbour(const plait_topology *topology, int32_t rank, int32_t steps) {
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
  int32_t own_leader = leader(topology, host, root);

  if (rank != root) {
    int32_t previous = rank == own_leader ? leader(topology, (host + hosts - 1) % hosts, root)
                                          : neighbour(topology, rank, -1);
    plan->stages[plan->stage_count++] = (plait_stage){.source = PLAIT_BUFFER_IN,
                                                      .target = PLAIT_BUFFER_OUT,
                                                      .result = all,
                                                      .receive_count = 1,
                                                      .receives = {{previous, all}}};
  }
  plait_stage *forward = &plan->stages[plan->stage_count];
  *forward = (plait_stage){.source = rank == root ? PLAIT_BUFFER_IN : PLAIT_BUFFER_OUT,
                           .target = PLAIT_BUFFER_OUT};
  int32_t next_leader = leader(topology, (host + 1) % hosts, root);
  if (rank == own_leader && next_leader != root)
    forward->sends[forward->send_count++] = (plait_transfer){next_leader, all};
  if (neighbour(topology, rank, 1) != own_leader)
    forward->sends[forward->send_count++] = (plait_transfer){neighbour(topology, rank, 1), all};
  if (forward->send_count > 0) plan->stage_count++;
  return PLAIT_OK;
}
