/* Feeds a lane's collectives to the executor. */
#include "coll/collectives.h"

static void admit(void *work, plait_request *request) {
  plait_requests_push(&((plait_sequence *)work)->queue, request);
}

static void abandon(void *work) {
  plait_sequence *self = work;
  plait_executor_abandon(&self->executor);
  self->running = false;
  for (plait_request *request; (request = plait_requests_take(&self->queue, NULL));)
    plait_lane_fail(self->lane, request, self->executor.number);
}

static bool advance(void *work) {
  plait_sequence *self = work;
  plait_request *request = self->queue.first;
  if (!request) return false;
  bool starts = !self->running;
  plait_progress progress = PLAIT_MOVED;
  if (starts) {
    self->running = true;
    plait_lane_begin(self->lane, request);
    progress = plait_executor_start(&self->executor, &request->call);
  }
  if (progress == PLAIT_MOVED) progress = plait_executor_advance(&self->executor);
  if (progress == PLAIT_FAILED) abandon(self);
  if (progress == PLAIT_FINISHED) {
    self->running = false;
    plait_lane_finish(self->lane, plait_requests_take(&self->queue, NULL));
  }
  return starts || progress != PLAIT_STALLED;
}

static void list_waits(void *work, plait_waits *waits) {
  plait_sequence *self = work;
  if (self->running) plait_executor_list_waits(&self->executor, waits);
}

static plait_call_text describe(const plait_request *request) {
  return plait_signature_describe(&request->call.signature);
}

const plait_work plait_sequence_work = {admit, advance, list_waits, abandon, describe, false};
