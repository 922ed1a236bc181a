/* Brent and Kung's parallel prefix, for the inclusive and the exclusive scan.
 *
 * Number the ranks from 1, and call the lowest set bit of a rank's number its width. On the way up
 * a rank reduces the `width` inputs that end with its own, as a perfect binary tree. On the way
 * down it is sent the reduction of all the inputs before those. So the order depends on the number
 * alone, and not on the hosts. An exclusive scan is the inclusive one of all ranks but the last,
 * with every result passed to the next rank.
 *
 * The whole scan is one tier: values pass between ranks as partial results, and narrow floats are
 * rounded once, when a rank writes its own result.
 *
 * Cost: for n ranks, up to 2 log n latencies, and fewer than 2n messages for each chunk. An
 * exclusive scan adds one latency and n - 1 messages. No rank has more than 2 log n + 2 links. */
#include "algorithms/plan.h"

typedef struct {
  plait_plan *plan;
  int32_t buffer;     /* where this rank's value is so far */
  int32_t depth;      /* of the next stage; both ends of a message give it the same */
  bool writes_output; /* the inclusive result goes there, and not to a scratch buffer */
} scan_builder;

static const plait_range all = {0, 1};

static plait_stage *add_stage(const scan_builder *builder) {
  return plait_plan_add(builder->plan, (plait_stage){.depth = builder->depth,
                                                     .source = builder->buffer,
                                                     .target = PLAIT_BUFFER_OUT});
}

static void add_send(plait_stage *stage, int32_t number) {
  stage->sends[stage->send_count++] = (plait_transfer){.peer = number - 1, .range = all};
}

static void add_receive(plait_stage *stage, int32_t number) {
  stage->receives[stage->receive_count++] = (plait_transfer){.peer = number - 1, .range = all};
  stage->result = all;
}

/* Reduces the value of the rank `from` with this rank's. If `from` is 0, this rank's value is only
 * converted, to a partial result or from one. */
static void add_reduction(scan_builder *builder, int32_t from, bool rounds) {
  int32_t index = builder->plan->stage_count;
  plait_stage *stage = add_stage(builder);
  if (from > 0) add_receive(stage, from);
  stage->reduces = true;
  stage->own = stage->result = all;
  stage->own_index = stage->receive_count;
  stage->tier_bottom = stage->source == PLAIT_BUFFER_IN;
  stage->tier_top = rounds;
  builder->buffer = stage->target = rounds && builder->writes_output ? PLAIT_BUFFER_OUT : index;
}

/* The inclusive scan of the first `count` ranks, for one of them. 2^levels is `count` or more. */
static void add_inclusive_scan(scan_builder *builder, int32_t number, int32_t count,
                               int32_t levels) {
  int32_t width = number & -number, before = number - width;
  /* No rank needs the partial result of the last one, or of one with an odd number. */
  bool rounds_at_once = number == count || width == 1;
  for (int32_t distance = 1; distance < width; distance *= 2, builder->depth++)
    add_reduction(builder, number - distance,
                  rounds_at_once && before == 0 && 2 * distance == width);
  if (number + width <= count) add_send(add_stage(builder), number + width);

  builder->depth = 2 * levels - __builtin_ctz((unsigned)width);
  if (before > 0 && width == 1) add_reduction(builder, 0, false);
  if (before > 0) add_reduction(builder, before, rounds_at_once);
  for (int32_t distance = width / 2; distance > 0; distance /= 2) {
    builder->depth++;
    if (number + distance <= count) add_send(add_stage(builder), number + distance);
  }
  if (!rounds_at_once) add_reduction(builder, 0, true);
}

plait_status plait_plan_scan(plait_plan *plan, int32_t size, int32_t rank, bool exclusive) {
  int32_t number = rank + 1, count = size - exclusive, levels = 0;
  while (1 << levels < count) levels++;
  plait_status status = plait_plan_reset(plan, 2 * levels + 4);
  if (status != PLAIT_OK) return status;
  plan->has_partials = count > 2;
  plan->overwrites_sent = true;
  scan_builder builder = {.plan = plan, .buffer = PLAIT_BUFFER_IN, .writes_output = !exclusive};
  if (number <= count) add_inclusive_scan(&builder, number, count, levels);

  if (exclusive && size > 1) {
    builder.depth = 2 * levels + 1;
    plait_stage *shift = add_stage(&builder);
    if (number < size) add_send(shift, number + 1);
    if (number > 1) add_receive(shift, number - 1);
  } else if (!exclusive && rank == 0) {
    plait_stage *only = size > 1 ? plan->stages : add_stage(&builder);
    only->own = only->result = all;
  }
  return PLAIT_OK;
}
