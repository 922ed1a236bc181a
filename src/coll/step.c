/* Copies into a step's target, and headers that are not the call's signature. */
#include "coll/step.h"

static void write_to_large_output(plait_execution *e, const plait_slice *slice,
                                  const void *packed) {
  plait_time began = plait_now();
  (plait_copy_mode_streams(&e->copy_mode) ? plait_copy_streaming : plait_copy)(slice->span, packed,
                                                                               slice->bytes);
  plait_copy_mode_record(&e->copy_mode, slice->bytes, plait_now() - began);
}

void plait_step_write(plait_execution *e, const plait_cursor *cursor, const plait_slice *slice,
                      const void *packed) {
  bool is_final = cursor->stage == e->chunking.plan->stage_count - 1;
  if (e->may_stream && is_final && slice->span && slice->span != packed)
    write_to_large_output(e, slice, packed);
  else
    plait_slice_write(slice, &e->chunking, packed);
}

void plait_step_copy_own(plait_execution *e, const plait_cursor *cursor) {
  const plait_stage *stage = cursor->step;
  plait_slice from, to;
  plait_step_slice(e, &from, stage->source, cursor->chunk, stage->own);
  plait_step_slice(e, &to, stage->target, cursor->chunk, stage->own);
  if (from.span) {
    plait_step_write(e, cursor, &to, from.span);
  } else {
    char *packed = to.span ? to.span : e->scratch.staging->source;
    plait_slice_read(&from, &e->chunking, packed);
    plait_slice_write(&to, &e->chunking, packed);
  }
}

/* In an uneven alltoall, only the two ranks of a block know its length. In an allreduce, what is
 * sent may pass on another rank's list. */
const plait_signature *plait_step_varying_header(const plait_execution *e,
                                                 const plait_cursor *cursor, bool outgoing,
                                                 int32_t peer, plait_signature *copy) {
  *copy = e->call->signature;
  if (copy->collective == PLAIT_ALLTOALL)
    copy->count =
        plait_chunking_block_length(&e->chunking, outgoing ? &e->call->in : &e->call->out, peer);
  else if (outgoing)
    plait_list_check_pass_on(&e->list_check, e->control, copy, cursor->stage);
  return copy;
}
