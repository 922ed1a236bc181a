/* Groups ranks into hosts. */
#include "algorithms/topology.h"

#include <stdlib.h>

#include "base/error.h"

static void number_hosts(plait_topology *topology, const uint64_t *keys, bool adjacent_only) {
  int32_t *lowest_rank = topology->rank_at; /* by host; the array is not needed yet */
  for (int32_t rank = 0; rank < topology->size; rank++) {
    int32_t host = topology->host_count;
    if (rank > 0 && keys[rank] == keys[rank - 1]) {
      host = topology->host_of[rank - 1];
    } else if (!adjacent_only) {
      host = 0;
      while (host < topology->host_count && keys[lowest_rank[host]] != keys[rank]) host++;
    }
    if (host == topology->host_count) lowest_rank[topology->host_count++] = rank;
    topology->host_of[rank] = host;
  }
}

plait_status plait_topology_init(plait_topology *topology, const uint64_t *keys, int32_t size,
                                 bool adjacent_only) {
  size_t length = (size_t)size;
  int32_t *arrays = calloc(4 * length + 1, sizeof *arrays);
  if (!arrays) return plait_fail_memory("the list of hosts");
  *topology = (plait_topology){.size = size,
                               .smallest_host = size,
                               .host_of = arrays,
                               .position_of = arrays + length,
                               .rank_at = arrays + 2 * length,
                               .host_start = arrays + 3 * length};
  number_hosts(topology, keys, adjacent_only);

  int32_t *start = topology->host_start;
  for (int32_t rank = 0; rank < size; rank++)
    topology->position_of[rank] = start[topology->host_of[rank] + 1]++;
  for (int32_t host = 0; host < topology->host_count; host++) {
    topology->smallest_host = PLAIT_MIN(topology->smallest_host, start[host + 1]);
    topology->largest_host = PLAIT_MAX(topology->largest_host, start[host + 1]);
    start[host + 1] += start[host];
  }
  for (int32_t rank = 0; rank < size; rank++) {
    topology->position_of[rank] += start[topology->host_of[rank]];
    topology->rank_at[topology->position_of[rank]] = rank;
  }
  return PLAIT_OK;
}

void plait_topology_free(plait_topology *topology) {
  free(topology->host_of);
  *topology = (plait_topology){0};
}
