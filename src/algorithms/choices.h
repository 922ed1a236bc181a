/* The table that says which algorithm serves which collective, at which lengths, on a topology. All
 * ranks must choose alike, so a choice depends on nothing but that and the signature of the call.
 */
#ifndef PLAIT_ALGORITHMS_CHOICES_H
#define PLAIT_ALGORITHMS_CHOICES_H

#include "algorithms/collective.h"
#include "algorithms/tree.h"
#include "base/settings.h"

/* The first three are built by tree_plan.c, each on the tree of the same name. */
typedef enum {
  PLAIT_ALGORITHM_KNOMIAL = PLAIT_SHAPE_KNOMIAL,
  PLAIT_ALGORITHM_RECURSIVE_DOUBLING = PLAIT_SHAPE_RECURSIVE_DOUBLING,
  PLAIT_ALGORITHM_REDUCE_SCATTER_ALLGATHER = PLAIT_SHAPE_REDUCE_SCATTER_ALLGATHER,
  PLAIT_ALGORITHM_CHAIN,
  PLAIT_ALGORITHM_PAIRWISE,
  PLAIT_ALGORITHM_BRENT_KUNG,
  PLAIT_ALGORITHM_ARENA_ONE_SHOT,
  PLAIT_ALGORITHM_ARENA_TWO_SHOT,
  PLAIT_ALGORITHM_MULTI_TREE,
  PLAIT_ALGORITHM_HIERARCHICAL_ALLTOALL,
  PLAIT_ALGORITHM_COUNT
} plait_algorithm;

extern const char *const plait_algorithm_names[PLAIT_ALGORITHM_COUNT];

typedef struct {
  plait_algorithm algorithm;
  uint64_t most_bytes;    /* of a flat tensor, or of a block */
  uint64_t message_bytes; /* the length of message that chunking aims at */
  bool needs_plain_blocks;
} plait_choice;

/* Blocks are plain if they are all equally long, and an element is whole bytes, up to this many. */
enum { PLAIT_PLAIN_ELEMENT_BYTES = 64 };

enum { PLAIT_MOST_CHOICES = 4 };

typedef struct {
  /* A call takes the first of its collective's that suits it. The last suits all. */
  plait_choice rows[PLAIT_COLLECTIVE_COUNT][PLAIT_MOST_CHOICES];
  int32_t counts[PLAIT_COLLECTIVE_COUNT];
  bool networked;
  int32_t arena_from; /* a host with this many ranks prefers its arena to links; may be INT32_MAX */
} plait_choices;

/* `splits_hosts` says that some ranks which share a host are apart in the topology. */
void plait_choices_init(plait_choices *choices, const plait_topology *topology, bool splits_hosts,
                        plait_transport_choice transport);

/* The index of the row for a call. */
static inline int32_t plait_choices_find(const plait_choices *choices, plait_collective collective,
                                         uint64_t bytes, bool has_plain_blocks) {
  const plait_choice *row = choices->rows[collective];
  int32_t index = 0;
  while (bytes > row[index].most_bytes || (row[index].needs_plain_blocks && !has_plain_blocks))
    index++;
  return index;
}

#endif
