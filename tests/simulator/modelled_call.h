/* One collective of float32 in the cost model, which moves no data, so that it may be of any
 * length.
 */
#ifndef TESTS_SIMULATOR_MODELLED_CALL_H
#define TESTS_SIMULATOR_MODELLED_CALL_H

#include "simulator/job.h"

typedef struct {
  plait_time time;
  uint64_t host_bytes;     /* the most that a host sends over the network */
  uint64_t rank_bytes;     /* the most that a rank of a largest host sends, by its counter */
  size_t shortest_message; /* on the network, but for those of the last chunk; or SIZE_MAX */
  size_t working_memory;   /* the most of any rank */
  int32_t network_links;   /* likewise */
} call_costs;

/* For a job that was made `without_data`. `bytes` is the length of a flat tensor, or of a block.
 * Only the time leaves out the job's earlier calls. */
call_costs model_call(simulated_job *job, plait_collective collective, uint64_t bytes);

/* The fewest bytes that the busiest host of any allreduce can send, and the time that they take. */
double least_allreduce_bytes(const simulated_job *job, uint64_t bytes);
double wire_time(const simulated_job *job, double bytes);

#endif
