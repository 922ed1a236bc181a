/* Pipelined chain broadcast. The data passes through one leader on each host. On a host with few
 * ranks it goes on from the leader through the others, and on one with many they all read it from
 * the arena.
 *
 * It works for any ranks and hosts, but a long chain needs many chunks to fill its pipeline.
 *
 * Cost: every byte enters and leaves a host once. A rank sends the tensor once, and a leader at
 * most twice. The last rank starts after one message's time for each link before it in the chain.
 */
#include "algorithms/plan.h"

static int32_t leader(const plait_topology *topology, int32_t host, int32_t root) {
  return host == topology->host_of[root] ? root : plait_topology_rank_on(topology, host, 0);
}

/* The rank that is `steps` positions after `rank` on the same host, wrapping around. */
static int32_t neighbour(const plait_topology *topology, int32_t rank, int32_t steps) {
  int32_t host = topology->host_of[rank], ranks = plait_topology_ranks_on(topology, host);
  return plait_topology_rank_on(topology, host,
                                (plait_topology_member(topology, rank) + ranks + steps) % ranks);
}

plait_status plait_plan_chain(plait_plan *plan, const plait_topology *topology, int32_t rank,
                              int32_t root, int32_t arena_from) {
  plait_status status = plait_plan_reset_owning(plan, 3, sizeof(plait_arena_read));
  if (status != PLAIT_OK) return status;
  const plait_range all = {0, 1};
  int32_t hosts = topology->host_count, host = topology->host_of[rank];
  int32_t own_leader = leader(topology, host, root);
  bool uses_arena = plait_topology_ranks_on(topology, host) >= arena_from;

  plait_stage receive = {.source = PLAIT_BUFFER_IN, .target = PLAIT_BUFFER_OUT, .result = all};
  if (uses_arena && rank != own_leader) {
    plait_arena_read *read = plan->owned;
    *read = (plait_arena_read){.member = plait_topology_member(topology, own_leader), .range = all};
    receive.in_arena = true;
    receive.reads = read;
    receive.read_count = 1;
    plait_plan_add(plan, receive);
    return PLAIT_OK;
  }
  if (rank != root) {
    int32_t previous = rank == own_leader ? leader(topology, (host + hosts - 1) % hosts, root)
                                          : neighbour(topology, rank, -1);
    receive.receives[receive.receive_count++] = (plait_transfer){.peer = previous, .range = all};
    plait_plan_add(plan, receive);
  }
  int32_t source = rank == root ? PLAIT_BUFFER_IN : PLAIT_BUFFER_OUT;
  plait_stage forward = {.source = source, .target = PLAIT_BUFFER_OUT};
  int32_t next_leader = leader(topology, (host + 1) % hosts, root);
  int32_t next = neighbour(topology, rank, 1);
  if (rank == own_leader && next_leader != root)
    forward.sends[forward.send_count++] = (plait_transfer){.peer = next_leader, .range = all};
  if (!uses_arena && next != own_leader)
    forward.sends[forward.send_count++] = (plait_transfer){.peer = next, .range = all};
  if (forward.send_count > 0) plait_plan_add(plan, forward);
  if (uses_arena)
    plait_plan_add(plan, (plait_stage){.source = source,
                                       .target = PLAIT_BUFFER_OUT,
                                       .independent_of = forward.send_count,
                                       .in_arena = true,
                                       .published = all});
  return PLAIT_OK;
}
