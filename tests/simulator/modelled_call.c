/* Runs a call without data, and collects what the simulator has counted. */
#include "simulator/modelled_call.h"

#include <criterion/criterion.h>
#include <stdlib.h>

static int32_t reduce_nothing(const plait_reducer *reducer, const plait_reduce_args *args) {
  (void)reducer, (void)args;
  return 0;
}

/* In place where that is possible, so that no rank has data of its own to copy. */
static void start_rank(simulated_job *job, int32_t rank, plait_collective collective, char *memory,
                       uint64_t bytes) {
  const plait_collective_info *info = &plait_collectives[collective];
  int64_t lengths[2];
  DLTensor tensors[2];
  for (int side = 0; side < 2; side++) {
    plait_operand_kind kind = side ? info->out : info->in;
    lengths[side] = (int64_t)bytes / 4 * (kind == PLAIT_ALL_BLOCKS ? job->options.size : 1);
    tensors[side] =
        (DLTensor){.data = memory + (kind == PLAIT_OWN_BLOCK ? (size_t)rank * bytes : 0),
                   .device = {kDLCPU, 0},
                   .ndim = 1,
                   .dtype = {kDLFloat, 32, 1},
                   .shape = &lengths[side]};
  }
  plait_request *request =
      job_collective(job, rank,
                     (plait_arguments){.collective = collective,
                                       .in = &tensors[0],
                                       .out = &tensors[1],
                                       .reduction = plait_reduction_find("sum")});
  plait_request_call(request)->reducer.reduce = reduce_nothing;
}

/* An arena has room for four of a rank's longest messages. */
static size_t working_memory_of(const simulated_rank *rank) {
  return rank->comm.executor.execution.scratch.capacity + sizeof(plait_staging) +
         rank->link_buffer_bytes + (rank->comm.links.arena ? 4 * PLAIT_ARENA_MESSAGE_MAX : 0);
}

call_costs model_call(simulated_job *job, plait_collective collective, uint64_t bytes) {
  cr_assert(job->options.without_data);
  size_t blocks = plait_collective_has_blocks(collective) ? (size_t)job->options.size : 1;
  char *memory = malloc(blocks * bytes + 1);
  cr_assert(memory);
  plait_time began = job->now;
  for (int32_t rank = 0; rank < job->options.size; rank++)
    start_rank(job, rank, collective, memory, bytes);
  job_run(job, PLAIT_NEVER);

  const plait_topology *topology = &job->ranks->comm.executor.planner.topology;
  call_costs costs = {.shortest_message = job->shortest_message};
  for (const simulated_rank *rank = job->ranks; rank < job->ranks + job->options.size; rank++) {
    if (!rank->requests[0]->done || rank->requests[0]->status != PLAIT_OK)
      cr_assert_fail("rank %d of %s hangs or fails", rank->comm.rank, job->options.shape);
    int32_t host = topology->host_of[rank->comm.rank];
    costs.time = PLAIT_MAX(costs.time, PLAIT_MAX(rank->finished, rank->busy_until) - began);
    costs.host_bytes = PLAIT_MAX(costs.host_bytes, job->uplink_bytes[host]);
    if (plait_topology_ranks_on(topology, host) == topology->largest_host)
      costs.rank_bytes =
          PLAIT_MAX(costs.rank_bytes, (uint64_t)rank->comm.executor.execution.traffic.sent);
    costs.working_memory = PLAIT_MAX(costs.working_memory, working_memory_of(rank));
    costs.network_links = PLAIT_MAX(costs.network_links, rank->network_links);
  }
  job_forget_requests(job);
  free(memory);
  return costs;
}

double least_allreduce_bytes(const simulated_job *job, uint64_t bytes) {
  return 2 * (double)bytes * (1 - 1.0 / job->ranks->comm.executor.planner.topology.host_count);
}

double wire_time(const simulated_job *job, double bytes) {
  return bytes / job->network.bytes_per_us * PLAIT_MICROSECOND;
}
