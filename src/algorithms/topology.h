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

static inline int32_t plait_topology_ranks_on(const plait_topology *topology, int32_t host) {
  return topology->host_start[host + 1] - topology->host_start[host];
}

/* The rank's index among the ranks of its host. */
static inline int32_t plait_topology_member(const plait_topology *topology, int32_t rank) {
  return topology->position_of[rank] - topology->host_start[topology->host_of[rank]];
}

/* The rank with that index on a host. */
static inline int32_t plait_topology_rank_on(const plait_topology *topology, int32_t host,
                                             int32_t member) {
  return topology->rank_at[topology->host_start[host] + member];
}

/* A rail is one rank from each host, and those ranks exchange one part of the data over the
 * network. More rails than this would only make the messages shorter. */
enum { PLAIT_MOST_RAILS = 8 };

/* The rails of the largest host. A smaller host may give a rank several. */
static inline int32_t plait_topology_rails(const plait_topology *topology) {
  return PLAIT_MIN(topology->largest_host, PLAIT_MOST_RAILS);
}

#endif
