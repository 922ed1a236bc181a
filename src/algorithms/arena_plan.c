/* The collectives of a job on one host, through its arena. A rank writes what it has once, and all
 * that need a part of that read it from there. So memory and copies grow with the ranks, and not
 * with their pairs. A rank that reduces reads every rank's operand, and so follows the fixed order
 * by itself.
 *
 * - One-shot: one stage, in which each rank reads all that it needs. In an allreduce that is n
 *   tensors, so there it suits only short ones.
 * - Two-shot, for allreduce and reduce: each rank reduces a slice of the chunk and publishes that,
 *   and then the slices are read. Each rank writes the tensor once, and reads it twice. */
#include "algorithms/plan.h"

/* A slice shorter than this costs more in finding it than in reducing it. */
enum { LEAST_SLICE_BYTES = 4096 };

static plait_range unit(int32_t index) { return (plait_range){index, index + 1}; }

/* Makes `stage` reduce the units `range` of what all ranks publish. */
static void reduce_from_all(plait_stage *stage, plait_arena_read *reads, int32_t size, int32_t rank,
                            plait_range range) {
  stage->reads = reads;
  for (int32_t member = 0; member < size; member++)
    if (member != rank)
      reads[stage->read_count++] = (plait_arena_read){member, {0, range.first}, range};
  stage->own = stage->result = range;
  stage->own_index = rank;
  stage->reduces = stage->tier_bottom = stage->tier_top = stage->covers_all_ranks = true;
  stage->tier_ranks = size;
}

/* Makes `stage` copy a unit from each other rank, to the place of that rank. Ranks start with
 * different ones, so that they do not all read the same memory at once. */
static void copy_from_all(plait_stage *stage, plait_arena_read *reads, int32_t size, int32_t rank,
                          plait_range preceded) {
  stage->reads = reads;
  for (int32_t i = 1; i < size; i++) {
    int32_t member = (rank + i) % size;
    reads[stage->read_count++] = (plait_arena_read){member, preceded, unit(member)};
  }
}

static plait_stage *add_stage(plait_plan *plan, int32_t source) {
  return plait_plan_add(plan, (plait_stage){.depth = plan->stage_count,
                                            .source = source,
                                            .target = PLAIT_BUFFER_OUT,
                                            .in_arena = true});
}

plait_status plait_plan_arena_one_shot(plait_plan *plan, const plait_topology *topology,
                                       plait_collective collective, int32_t rank, int32_t root) {
  const plait_collective_info *info = &plait_collectives[collective];
  int32_t size = topology->size;
  plait_status status = plait_plan_reset_owning(plan, 1, (size_t)size * sizeof(plait_arena_read));
  if (status != PLAIT_OK) return status;
  plait_arena_read *reads = plan->owned;
  plait_stage *stage = add_stage(plan, PLAIT_BUFFER_IN);
  bool has_input = !info->root_in || rank == root, has_output = !info->root_out || rank == root;
  bool is_only_reader = info->root_out && rank == root;

  if (!plait_collective_has_blocks(collective)) {
    if (!is_only_reader) stage->published = unit(0);
    if (has_output) reduce_from_all(stage, reads, size, rank, unit(0));
    return PLAIT_OK;
  }
  plan->blocks = topology->rank_at;
  plan->unit_count = size;
  bool splits = info->in == PLAIT_ALL_BLOCKS;
  plan->most_blocks = splits ? size : 1;
  if (has_input && !is_only_reader) {
    stage->published = splits ? (plait_range){0, size} : unit(rank);
    if (splits) stage->withheld = unit(rank);
  }
  if (has_input && has_output) stage->own = unit(rank);
  plait_range preceded = {0, splits ? rank : 0};
  if (info->reduces) {
    reduce_from_all(stage, reads, size, rank, unit(rank));
  } else if (!has_input) {
    reads[stage->read_count++] = (plait_arena_read){root, preceded, unit(rank)};
    stage->reads = reads;
  } else if (has_output && info->out == PLAIT_ALL_BLOCKS) {
    copy_from_all(stage, reads, size, rank, preceded);
  }
  return PLAIT_OK;
}

plait_status plait_plan_arena_two_shot(plait_plan *plan, const plait_topology *topology,
                                       plait_collective collective, int32_t rank, int32_t root) {
  int32_t size = topology->size;
  plait_status status =
      plait_plan_reset_owning(plan, 2, 2 * (size_t)size * sizeof(plait_arena_read));
  if (status != PLAIT_OK) return status;
  plait_arena_read *reads = plan->owned;
  bool has_output = collective == PLAIT_ALLREDUCE || rank == root;
  plan->unit_count = size;
  plan->least_unit_bytes = LEAST_SLICE_BYTES;
  /* A rank then publishes the next chunk together with its slice of the last, so the ranks wait for
   * each other once for a chunk, and not twice. */
  plan->lag = 1;

  plait_stage *up = add_stage(plan, PLAIT_BUFFER_IN);
  up->published = (plait_range){0, size};
  up->withheld = unit(rank);
  reduce_from_all(up, reads, size, rank, unit(rank));
  if (!has_output) up->target = 0;

  plait_stage *down = add_stage(plan, up->target);
  if (collective == PLAIT_ALLREDUCE || rank != root) down->published = unit(rank);
  if (has_output) copy_from_all(down, reads + size, size, rank, (plait_range){0, 0});
  return PLAIT_OK;
}
