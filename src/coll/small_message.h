/* The executor's short cut for a call that is one step: a single stage, in which every message is a
 * whole tensor or block that is short and packed. Such a call costs little but its instructions,
 * and finding chunks and pieces would be a third of them. The messages are the same either way, so
 * each rank chooses for itself. */
#ifndef PLAIT_COLL_SMALL_MESSAGE_H
#define PLAIT_COLL_SMALL_MESSAGE_H

#include "coll/executor.h"

static inline bool plait_brief_is_packed(const plait_operand *operand) {
  return operand->view_count == 0 || plait_operand_is_dense(operand);
}

/* `bytes` is the length of a flat tensor, or of a block. It must be one chunk also on ranks that
 * widen it to float32. */
static inline bool plait_brief_suits(const plait_call *call, const plait_plan *plan, uint64_t bytes,
                                     uint64_t message_bytes) {
  return plan->is_one_step && bytes < PLAIT_ZERO_COPY_MIN &&
         bytes * sizeof(float) <= message_bytes && !call->signature.uneven &&
         call->signature.dtype.bits % 8 == 0 && plait_brief_is_packed(&call->in) &&
         plait_brief_is_packed(&call->out);
}

void plait_brief_start(plait_executor *e, const plait_plan *plan, size_t bytes);
plait_progress plait_brief_advance(plait_executor *e);

#endif
