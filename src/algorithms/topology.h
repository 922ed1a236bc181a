/* Which ranks share a host. Hosts are numbered in the order of their lowest ranks. The algorithms
 * work on the list of all ranks, sorted by host and then by rank, and a rank's index in that list
 * is its position. */
#ifndef PLAIT_ALGORITHMS_TOPOLOGY_H
#define PLAIT_ALGORITHMS_TOPOLOGY_H

#include <plait/plait.h>

#include "base/common.h"

typedef struct {
  int32_t size, host_count;
  int32_t smallest_host, largest_host; /* in ranks */
  int32_t *host_of, *position_of;      /* by rank */
  int32_t *rank_at;                    /* by position */
  int32_t *host_start; /* by host: its first position; the entry after the last host is `size` */
} plait_topology;

/* Ranks with equal `keys` share a host. With `adjacent_only`, only consecutive ranks are grouped,
 * so that every position equals its rank. A reduction that may not be commutative needs that order.
 */
plait_status plait_topology_init(plait_topology *topology, const uint64_t *keys, int32_t size,
                                 bool adjacent_only);
void plait_topology_free(plait_topology *topology);

#endif
