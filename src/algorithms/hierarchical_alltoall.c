/* Alltoall of short blocks, joined by host. All that one host has for another crosses the network
 * in one message, between one rank of each. In round r the hosts h and r - h (modulo the number of
 * hosts) exchange, and each host gives its rounds to its own ranks in turn.
 *
 * A rank collects the blocks of its rounds from the arena, exchanges them, and publishes what it
 * got. Its buffer holds, for each of its rounds, a row for each sender with a block for each
 * receiver. A rank that is alone on its host exchanges straight from its tensors.
 *
 * Cost: for h hosts of l ranks, a rank has h / l links and sends one message on each. Each byte is
 * copied four more times than in a pairwise exchange. */
#include "algorithms/plan.h"

enum { ROUNDS_AT_ONCE = 8 };

typedef struct {
  plait_plan *plan;
  const plait_topology *topology;
  int32_t host, ranks, member; /* this rank's host, its ranks, and the index among them */
} plan_builder;

int64_t plait_hierarchical_alltoall_most_blocks(const plait_topology *topology) {
  int64_t largest = topology->largest_host;
  return (topology->host_count + largest) * largest;
}

static int32_t partner_in(const plan_builder *builder, int32_t round) {
  int32_t hosts = builder->topology->host_count;
  return (round + hosts - builder->host) % hosts;
}

static plait_range positions_of(const plait_topology *topology, int32_t host) {
  return (plait_range){topology->host_start[host], topology->host_start[host + 1]};
}

static int32_t blocks_in(const plan_builder *builder, int32_t round) {
  return builder->ranks * plait_topology_ranks_on(builder->topology, partner_in(builder, round));
}

static void add_collecting_stage(const plan_builder *builder, plait_arena_read *reads) {
  const plait_topology *topology = builder->topology;
  plait_stage *stage = plait_plan_add(builder->plan, (plait_stage){.source = PLAIT_BUFFER_IN,
                                                                   .in_arena = true,
                                                                   .published = {0, topology->size},
                                                                   .reads = reads});
  for (int32_t round = builder->member; round < topology->host_count; round += builder->ranks) {
    plait_range receivers = positions_of(topology, partner_in(builder, round));
    for (int32_t sender = 0; sender < builder->ranks; sender++) {
      plait_range row = {stage->result.end, stage->result.end + receivers.end - receivers.first};
      reads[stage->read_count++] = (plait_arena_read){sender, {0, receivers.first}, row};
      stage->result.end = row.end;
    }
  }
}

/* The rounds of a stage are the same on all hosts, so the earliest unfinished stage can move. */
static void add_exchanges(const plan_builder *builder) {
  const plait_topology *topology = builder->topology;
  plait_plan *plan = builder->plan;
  bool is_alone = builder->ranks == 1;
  plait_stage *stage = NULL;
  int32_t stage_end = 0;
  plait_range range = {0, 0};
  for (int32_t round = builder->member; round < topology->host_count; round += builder->ranks) {
    int32_t partner = partner_in(builder, round);
    range = is_alone ? positions_of(topology, partner)
                     : (plait_range){range.end, range.end + blocks_in(builder, round)};
    if (!stage || round >= stage_end) {
      stage_end = (round / ROUNDS_AT_ONCE + 1) * ROUNDS_AT_ONCE;
      stage = plait_plan_add(plan, (plait_stage){.source = is_alone ? PLAIT_BUFFER_IN : 0,
                                                 .target = is_alone ? PLAIT_BUFFER_OUT : 0,
                                                 .independent_of = plan->stage_count - !is_alone});
    }
    if (partner == builder->host) {
      if (is_alone) stage->own = range;
      continue;
    }
    int32_t member = round % plait_topology_ranks_on(topology, partner);
    plait_transfer transfer = {plait_topology_rank_on(topology, partner, member), range, 0};
    stage->sends[stage->send_count++] = stage->receives[stage->receive_count++] = transfer;
  }
}

static void add_distributing_stage(const plan_builder *builder, plait_arena_read *reads) {
  const plait_topology *topology = builder->topology;
  plait_stage *stage =
      plait_plan_add(builder->plan, (plait_stage){.source = 0,
                                                  .target = PLAIT_BUFFER_OUT,
                                                  .in_arena = true,
                                                  .published = builder->plan->stages->result,
                                                  .reads = reads});
  for (int32_t publisher = 0; publisher < builder->ranks; publisher++) {
    int32_t row = 0;
    for (int32_t round = publisher; round < topology->host_count; round += builder->ranks) {
      plait_range senders = positions_of(topology, partner_in(builder, round));
      for (int32_t sender = senders.first; sender < senders.end; sender++, row += builder->ranks)
        reads[stage->read_count++] =
            (plait_arena_read){publisher, {0, row + builder->member}, {sender, sender + 1}};
    }
  }
}

plait_status plait_plan_hierarchical_alltoall(plait_plan *plan, const plait_topology *topology,
                                              int32_t rank) {
  int32_t host = topology->host_of[rank], ranks = plait_topology_ranks_on(topology, host);
  plan_builder builder = {plan, topology, host, ranks, plait_topology_member(topology, rank)};
  int32_t collecting_reads = topology->host_count + ranks;
  plait_status status = plait_plan_reset_owning(
      plan, (int32_t)plait_divide_up(topology->host_count, ROUNDS_AT_ONCE) + 2,
      (size_t)(collecting_reads + topology->size) * sizeof(plait_arena_read));
  if (status != PLAIT_OK) return status;
  plait_arena_read *reads = plan->owned;
  plan->blocks = topology->rank_at;
  plan->unit_count = plan->most_blocks = (int32_t)plait_hierarchical_alltoall_most_blocks(topology);
  plan->overwrites_sent = true;
  if (ranks > 1) add_collecting_stage(&builder, reads);
  add_exchanges(&builder);
  if (ranks > 1) add_distributing_stage(&builder, reads + collecting_reads);
  return PLAIT_OK;
}
