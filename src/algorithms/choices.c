/* Fills in the table of algorithms, and says where its thresholds come from. */
#include "algorithms/choices.h"

#include <string.h>

#include "algorithms/plan.h"
#include "arena.h"
#include "base/assert.h"

const char *const plait_algorithm_names[PLAIT_ALGORITHM_COUNT] = {
    [PLAIT_ALGORITHM_KNOMIAL] = "k-nomial tree",
    [PLAIT_ALGORITHM_RECURSIVE_DOUBLING] = "recursive doubling",
    [PLAIT_ALGORITHM_REDUCE_SCATTER_ALLGATHER] = "reduce-scatter and allgather",
    [PLAIT_ALGORITHM_CHAIN] = "chain",
    [PLAIT_ALGORITHM_PAIRWISE] = "pairwise",
    [PLAIT_ALGORITHM_BRENT_KUNG] = "Brent-Kung",
    [PLAIT_ALGORITHM_ARENA_ONE_SHOT] = "arena, one-shot",
    [PLAIT_ALGORITHM_ARENA_TWO_SHOT] = "arena, two-shot",
    [PLAIT_ALGORITHM_MULTI_TREE] = "multi-tree",
    [PLAIT_ALGORITHM_COMPRESSED_MULTI_TREE] = "multi-tree",
    [PLAIT_ALGORITHM_HIERARCHICAL_ALLTOALL] = "hierarchical alltoall"};

#define ANY_LENGTH UINT64_MAX

/* The bytes that a link carries in the time of one latency. */
static const uint64_t memory_latency_bytes = 4 * PLAIT_KIB, network_latency_bytes = 64 * PLAIT_KIB;

/* Up to this many ranks exchange in one step over links, which can also send zero-copy, and reply
 * in the buffer that they have just read. */
enum { MOST_RANKS_ON_LINKS = 8 };

typedef struct {
  plait_choices *choices;
  const plait_topology *topology;
  bool only_tcp;
  uint64_t longest_network_message;
} table_builder;

/* Does nothing if an earlier row takes every call that this one would. */
static void add(const table_builder *table, plait_collective collective, plait_choice choice) {
  plait_choice *rows = table->choices->rows[collective];
  int32_t *count = &table->choices->counts[collective];
  for (int32_t i = 0; i < *count; i++)
    if (rows[i].most_bytes >= choice.most_bytes && !rows[i].needs) return;
  PLAIT_ASSERT(*count < PLAIT_MOST_CHOICES && choice.message_bytes > 0);
  rows[(*count)++] = choice;
}

static void add_any(const table_builder *table, plait_collective collective,
                    plait_algorithm algorithm, uint64_t most_bytes, uint64_t message_bytes) {
  add(table, collective, (plait_choice){algorithm, most_bytes, message_bytes, 0});
}

static void add_plain(const table_builder *table, plait_collective collective,
                      plait_algorithm algorithm, uint64_t most_bytes, uint64_t message_bytes) {
  add(table, collective,
      (plait_choice){algorithm, most_bytes, message_bytes, PLAIT_HAS_PLAIN_BLOCKS});
}

/* ---- One host with many ranks ---- */

static void add_arena_rows(const table_builder *table) {
  const plait_algorithm one_shot = PLAIT_ALGORITHM_ARENA_ONE_SHOT;
  uint64_t ranks = (uint64_t)table->topology->size;
  /* A chunk that all ranks divide should leave each some pages, and still fit a core's cache. */
  uint64_t chunk = PLAIT_MIN(PLAIT_MAX(4 * PLAIT_KIB * ranks, 256 * PLAIT_KIB),
                             (uint64_t)PLAIT_ARENA_MESSAGE_MAX);
  /* One-shot has every rank read every tensor, and saves waiting for all a second time. */
  uint64_t one_shot_limit = 2 * memory_latency_bytes / ranks;
  /* While every rank can still exchange with all others in one step, links are as fast for a
   * tensor that is too long for the cache, and faster where they can send it zero-copy. They are
   * faster too for long blocks that each have one reader. */
  bool fits_one_step = ranks <= PLAIT_FAN_MAX;
  uint64_t tensor_limit = fits_one_step ? 4096 * PLAIT_KIB : ANY_LENGTH;
  uint64_t block_limit = fits_one_step ? 32 * PLAIT_KIB : ANY_LENGTH;
  add_any(table, PLAIT_BARRIER, one_shot, ANY_LENGTH, chunk);
  add_any(table, PLAIT_ALLREDUCE, one_shot, one_shot_limit, chunk);
  add_any(table, PLAIT_ALLREDUCE, PLAIT_ALGORITHM_ARENA_TWO_SHOT, tensor_limit, chunk);
  add_any(table, PLAIT_REDUCE, one_shot, memory_latency_bytes, chunk);
  add_any(table, PLAIT_REDUCE, PLAIT_ALGORITHM_ARENA_TWO_SHOT, tensor_limit, chunk);
  add_any(table, PLAIT_BROADCAST, PLAIT_ALGORITHM_CHAIN, ANY_LENGTH, 128 * PLAIT_KIB);
  add_plain(table, PLAIT_ALLGATHER, one_shot, ANY_LENGTH, 128 * PLAIT_KIB);
  add_plain(table, PLAIT_GATHER, one_shot, ANY_LENGTH, 128 * PLAIT_KIB);
  add_plain(table, PLAIT_REDUCE_SCATTER, one_shot, block_limit, chunk);
  add_plain(table, PLAIT_SCATTER, one_shot, ANY_LENGTH, chunk);
  add_plain(table, PLAIT_ALLTOALL, one_shot, block_limit, chunk);
}

/* ---- Any topology ---- */

/* Messages should be short enough to stay in the cache on their way through shared memory, and long
 * enough to be worth a system call on a network. They are shorter where a rank has many links,
 * because the buffers of those add up. */
static uint64_t link_message_bytes(const table_builder *table, int32_t links) {
  bool networked = table->choices->networked;
  uint64_t bytes = table->only_tcp ? PLAIT_TCP_MESSAGE_MAX / 2
                   : networked     ? PLAIT_MESSAGE_MAX
                                   : 128 * PLAIT_KIB;
  uint64_t budget = networked ? 2048 * PLAIT_KIB : 1024 * PLAIT_KIB;
  while (bytes > 16 * PLAIT_KIB && bytes * (uint64_t)links > budget) bytes /= 2;
  return bytes;
}

/* All the channels of a chunk are one message in the arena. */
static uint64_t multi_tree_message_bytes(const plait_topology *topology) {
  return (uint64_t)PLAIT_MIN((int32_t)PLAIT_MESSAGE_MAX,
                             PLAIT_ARENA_MESSAGE_MAX / plait_topology_channels(topology));
}

static void add_compressed_rows(const table_builder *table) {
  const plait_topology *topology = table->topology;
  if (topology->host_count == 1 ||
      (!table->choices->has_arenas && topology->largest_host > PLAIT_FAN_MAX))
    return;
  plait_choice choice = {PLAIT_ALGORITHM_COMPRESSED_MULTI_TREE, ANY_LENGTH,
                         multi_tree_message_bytes(topology), PLAIT_IS_COMPRESSED};
  add(table, PLAIT_ALLREDUCE, choice);
  add(table, PLAIT_REDUCE_SCATTER, choice);
}

/* For the lengths that are left: reduce-scatter and allgather on one tree. Its messages get shorter
 * with every level, and it uses only as many ranks of each host as the smallest has. So where there
 * are levels, the multi-tree takes over once the tensor can give its messages a useful length. */
static void add_long_rows(const table_builder *table, plait_collective collective,
                          uint64_t message_bytes) {
  const plait_algorithm one_tree = PLAIT_ALGORITHM_REDUCE_SCATTER_ALLGATHER;
  const plait_topology *topology = table->topology;
  bool has_levels = topology->largest_host > 1 || topology->host_count > PLAIT_FAN_MAX;
  if (topology->host_count > 1 && has_levels &&
      (table->choices->has_arenas || topology->largest_host == 1)) {
    bool has_blocks = plait_collective_has_blocks(collective);
    uint64_t channels = (uint64_t)plait_topology_channels(topology);
    /* A rank sends a message for each block. A flat tensor takes few enough to allow shorter ones.
     */
    uint64_t limit = has_blocks ? network_latency_bytes / 8
                                : network_latency_bytes / 32 * channels *
                                      (uint64_t)plait_multi_tree_chunk_multiple(topology);
    add_any(table, collective, one_tree, limit, message_bytes);
    add(table, collective,
        (plait_choice){PLAIT_ALGORITHM_MULTI_TREE, ANY_LENGTH, multi_tree_message_bytes(topology),
                       has_blocks ? PLAIT_HAS_PLAIN_BLOCKS : 0});
  }
  add_any(table, collective, one_tree, ANY_LENGTH, message_bytes);
}

static void add_alltoall_rows(const table_builder *table) {
  const plait_topology *topology = table->topology;
  if (table->choices->has_arenas && topology->host_count > 1 && topology->largest_host > 1) {
    /* Joining pays while a message costs more than copying its bytes, and all fits one chunk. */
    uint64_t longest = PLAIT_MIN(table->longest_network_message, (uint64_t)PLAIT_ARENA_MESSAGE_MAX);
    uint64_t fitting = longest / (uint64_t)plait_hierarchical_alltoall_most_blocks(topology);
    add_plain(table, PLAIT_ALLTOALL, PLAIT_ALGORITHM_HIERARCHICAL_ALLTOALL,
              PLAIT_MIN(fitting, memory_latency_bytes), longest);
  }
  add_any(table, PLAIT_ALLTOALL, PLAIT_ALGORITHM_PAIRWISE, ANY_LENGTH,
          link_message_bytes(table, topology->size));
}

static void add_general_rows(const table_builder *table) {
  const plait_topology *topology = table->topology;
  bool networked = table->choices->networked, two_ranks = topology->size <= 2;
  int32_t top_leaves = topology->host_count > 1 ? topology->host_count : topology->size;
  int32_t fan = PLAIT_MIN(PLAIT_MAX(top_leaves, topology->largest_host), PLAIT_FAN_MAX);
  uint64_t message = link_message_bytes(table, fan);
  uint64_t latency = networked ? network_latency_bytes : memory_latency_bytes;

  /* In a k-nomial tree or in recursive doubling, the busiest rank sends or receives this many
   * copies of the tensor. Reduce-scatter and allgather make that about one and a half, at the price
   * of one and a half latencies more. Between two ranks they save no traffic, only arithmetic. */
  uint64_t copies = (uint64_t)plait_knomial_root_fan_in(top_leaves);
  uint64_t two_rank_limit = networked ? 2 * latency : 3 * latency / 4;
  uint64_t allreduce_limit = copies > 1  ? 3 * latency / (2 * copies - 3)
                             : two_ranks ? two_rank_limit
                                         : latency / 2;
  uint64_t reduce_limit = copies > 1 ? allreduce_limit : two_ranks ? ANY_LENGTH : 8 * latency;
  /* Those two also leave the arithmetic of a host to few of its ranks. */
  if (table->choices->has_arenas && networked && topology->largest_host > 1)
    allreduce_limit = PLAIT_MIN(allreduce_limit, latency / 2);
  /* In a chain each rank sends one copy, but the pipeline must fill before the last rank starts. */
  uint64_t chain_message = two_ranks ? message : 64 * PLAIT_KIB;
  uint64_t broadcast_limit = (uint64_t)PLAIT_MAX(top_leaves - 2, 1) * (64 * PLAIT_KIB + latency) /
                             PLAIT_MAX(copies - 1, 1);

  const plait_algorithm knomial = PLAIT_ALGORITHM_KNOMIAL;
  add_any(table, PLAIT_BARRIER, PLAIT_ALGORITHM_RECURSIVE_DOUBLING, ANY_LENGTH, message);
  add_any(table, PLAIT_ALLREDUCE, PLAIT_ALGORITHM_RECURSIVE_DOUBLING, allreduce_limit, message);
  add_long_rows(table, PLAIT_ALLREDUCE, message);
  add_any(table, PLAIT_REDUCE, knomial, reduce_limit, message);
  add_any(table, PLAIT_REDUCE, PLAIT_ALGORITHM_REDUCE_SCATTER_ALLGATHER, ANY_LENGTH, message);
  add_any(table, PLAIT_BROADCAST, knomial, broadcast_limit, chain_message);
  add_any(table, PLAIT_BROADCAST, PLAIT_ALGORITHM_CHAIN, ANY_LENGTH, chain_message);
  add_long_rows(table, PLAIT_ALLGATHER, message);
  add_long_rows(table, PLAIT_REDUCE_SCATTER, message);
  add_alltoall_rows(table);
  add_any(table, PLAIT_GATHER, knomial, ANY_LENGTH, message);
  add_any(table, PLAIT_SCATTER, knomial, ANY_LENGTH, message);
  add_any(table, PLAIT_SCAN, PLAIT_ALGORITHM_BRENT_KUNG, ANY_LENGTH, message);
  add_any(table, PLAIT_EXSCAN, PLAIT_ALGORITHM_BRENT_KUNG, ANY_LENGTH, message);
}

void plait_choices_init(plait_choices *choices, const plait_topology *topology, bool splits_hosts,
                        plait_transport_choice transport) {
  memset(choices, 0, sizeof *choices);
  bool forces_tcp = transport == PLAIT_TRANSPORT_TCP;
  choices->networked = forces_tcp || topology->host_count > 1;
  table_builder table = {
      .choices = choices,
      .topology = topology,
      .only_tcp = forces_tcp || (transport == PLAIT_TRANSPORT_AUTO && choices->networked &&
                                 topology->largest_host == 1 && !splits_hosts),
      .longest_network_message =
          transport == PLAIT_TRANSPORT_MPI ? PLAIT_MESSAGE_MAX : PLAIT_TCP_MESSAGE_MAX};
  choices->has_arenas =
      !forces_tcp && !splits_hosts && topology->largest_host <= PLAIT_ARENA_MOST_MEMBERS;
  choices->arena_from = choices->has_arenas ? MOST_RANKS_ON_LINKS + 1 : INT32_MAX;
  if (topology->host_count == 1 && topology->size >= choices->arena_from) add_arena_rows(&table);
  add_compressed_rows(&table);
  add_general_rows(&table);
}
