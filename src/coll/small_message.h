/* The small-message path, for a call that is one step: a single stage, in which every message is a
 * whole tensor or block that is short and packed. Such a call costs little but its instructions,
 * and the pipeline's arithmetic of chunks and slices would be a third of them. The messages are the
 * same on both paths, so each rank chooses for itself. */
#ifndef PLAIT_COLL_SMALL_MESSAGE_H
#define PLAIT_COLL_SMALL_MESSAGE_H

#include "coll/execution.h"

static inline bool plait_operand_is_absent_or_contiguous(const plait_operand *operand) {
  return operand->view_count == 0 || plait_operand_is_contiguous(operand);
}

/* `bytes` is the length of a flat tensor, or of a block. It must be one chunk also on ranks that
 * widen it to float32. */
static inline bool plait_small_message_suits(const plait_call *call, const plait_plan *plan,
                                             uint64_t bytes, uint64_t message_bytes) {
  return plan->is_one_step && bytes < PLAIT_ZERO_COPY_MIN &&
         bytes * sizeof(float) <= message_bytes && !call->signature.uneven &&
         call->signature.dtype.bits % 8 == 0 && plait_operand_is_absent_or_contiguous(&call->in) &&
         plait_operand_is_absent_or_contiguous(&call->out);
}

void plait_small_message_start(plait_execution *e, const plait_plan *plan, size_t bytes);
plait_poll_result plait_small_message_advance(plait_execution *e);

#endif
