/* Which ranks share a host. Hosts stand in the order of their lowest ranks, and a rank's position
 * is its place in the list of all ranks, host by host. */
#ifndef PLAIT_ALGORITHMS_TOPOLOGY_H
#define PLAIT_ALGORITHMS_TOPOLOGY_H

#include <plait/plait.h>

#include "base/common.h"

typedef struct {
  int32_t size, host_count;
  int32_t smallest_host, largest_host; /* in ranks */
  int32_t *host_of, *position_of;      /* by rank */
  int32_t *rank_at;                    /* by position */
  int32_t *host_start;                 /* by host, and one more: its first position */
} plait_topology;

/* Ranks with equal `keys` share a host. With `runs`, only neighbours do, so that positions are
 * ranks: that is the order of a reduction that may not be commutative. */
plait_status plait_topology_init(plait_topology *topology, const uint64_t *keys, int32_t size,
                                 bool runs);
void plait_topology_free(plait_topology *topology);

#endif
