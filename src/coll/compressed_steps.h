/* The work of a step between hosts in a call that is compressed. Its messages hold encoded sums: a
 * mean is divided only when it is written to the output. */
#ifndef PLAIT_COLL_COMPRESSED_STEPS_H
#define PLAIT_COLL_COMPRESSED_STEPS_H

#include "coll/execution.h"

/* The length of the message that holds a slice. */
static inline size_t plait_step_message_bytes(const plait_execution *e, const plait_stage *stage,
                                              const plait_slice *slice) {
  return stage->coding == PLAIT_EXACT ? slice->bytes
                                      : plait_call_encoded_bytes(e->call, slice->count);
}

/* `values` is a slice of the source of a stage that is PLAIT_ENCODING, and is not empty. */
void plait_compressed_encode(plait_execution *e, const plait_stage *stage, uint64_t chunk,
                             const plait_slice *values, void *message);
/* Likewise `own`. It adds the messages in `incoming`. */
void plait_compressed_reduce(plait_execution *e, const plait_stage *stage, uint64_t chunk,
                             const plait_slice *own, const plait_slice *result);
void plait_compressed_decode(plait_execution *e, const void *message, const plait_slice *output);

#endif
