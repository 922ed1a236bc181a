/* Starting, advancing and ending collectives, in the order in which they were issued. */
#include "coll/executor.h"

#include <stdlib.h>

#include "coll/pipeline.h"
#include "coll/small_message.h"
#include "progress/completion.h"

static bool must_fail(const plait_executor *self) {
  return plait_sticky_error_fails(&self->execution.control->error, self->number);
}

static plait_poll_result fail_to_start(const plait_execution *e, plait_status status) {
  plait_control_fail(e->control, status, "%s failed on %s: %s",
                     plait_signature_title(&e->call->signature).text,
                     plait_control_own_name(e->control).text, plait_last_error());
  return PLAIT_FAILED;
}

static bool has_plain_blocks(const plait_signature *signature) {
  uint32_t bits = plait_dtype_bits(signature->dtype);
  return !signature->uneven && bits % 8 == 0 && bits <= 8 * PLAIT_PLAIN_ELEMENT_BYTES;
}

/* Gives PLAIT_MOVED unless the call ends at once. */
static plait_poll_result start(plait_executor *self, plait_call *call) {
  plait_execution *e = &self->execution;
  plait_signature *signature = &call->signature;
  e->call = call;
  self->number = plait_call_history_entered(&e->control->history) + 1;
  if (must_fail(self)) return PLAIT_FAILED;
  plait_call_history_enter(&e->control->history, signature);
  if (signature->collective == PLAIT_REFUSED) return PLAIT_FINISHED;

  plait_planner *planner =
      signature->reduction == PLAIT_SIGNATURE_CUSTOM ? &self->in_order_planner : &self->planner;
  uint64_t bytes = plait_dtype_bytes(signature->dtype, signature->count);
  int32_t row = plait_choices_find(&planner->choices, signature->collective, bytes,
                                   has_plain_blocks(signature));
  const plait_plan *plan = NULL;
  plait_status status = plait_planner_get(planner, signature->collective, row, e->links->rank,
                                          signature->root, &plan);
  if (status == PLAIT_OK && !e->scratch.staging) status = plait_scratch_init(&e->scratch);
  if (status != PLAIT_OK) return fail_to_start(e, status);
  if (plan->stage_count == 0) return PLAIT_FINISHED;

  uint64_t message_bytes = planner->choices.rows[signature->collective][row].message_bytes;
  if (plait_small_message_suits(call, plan, bytes, message_bytes)) {
    self->path = PLAIT_SMALL_MESSAGE_PATH;
    plait_small_message_start(e, plan, bytes);
    return PLAIT_MOVED;
  }
  self->path = PLAIT_PIPELINE_PATH;
  status = plait_pipeline_start(e, plan, message_bytes);
  return status == PLAIT_OK ? PLAIT_MOVED : fail_to_start(e, status);
}

static plait_poll_result poll_call(plait_executor *self) {
  if (must_fail(self)) return PLAIT_FAILED;
  self->execution.traffic.moved = false;
  return self->path == PLAIT_SMALL_MESSAGE_PATH ? plait_small_message_advance(&self->execution)
                                                : plait_pipeline_advance(&self->execution);
}

/* ---- The worker ---- */

static void admit(void *worker, plait_request *request) {
  plait_executor *self = worker;
  PLAIT_ASSERT(plait_work_queue_is_driver(self->queue));
  plait_request_fifo_push(&self->requests, request);
}

/* No peer can touch the tensors afterwards. */
static void abandon(void *worker) {
  plait_executor *self = worker;
  plait_control *control = self->execution.control;
  plait_zero_copy_end(&self->execution.zero_copy);
  self->path = PLAIT_NOT_STARTED;
  if (self->requests.first && plait_sticky_error_status(&control->error) != PLAIT_OK)
    plait_control_give_up(control);
  for (plait_request *request; (request = plait_request_fifo_pop(&self->requests));)
    plait_request_fail(self->queue, request);
}

static bool advance(void *worker) {
  plait_executor *self = worker;
  plait_request *request = self->requests.first;
  if (!request) return false;
  plait_call *call = plait_request_call(request);
  bool starts = self->path == PLAIT_NOT_STARTED;
  plait_poll_result result = PLAIT_MOVED;
  if (starts) {
    plait_request_begin(self->queue, request);
    result = start(self, call);
  }
  if (result == PLAIT_MOVED) result = poll_call(self);
  if (result == PLAIT_FAILED) abandon(self);
  if (result == PLAIT_FINISHED) {
    plait_call_history_complete(&self->execution.control->history, call->signature.collective);
    self->path = PLAIT_NOT_STARTED;
    plait_request_complete(self->queue, plait_request_fifo_pop(&self->requests));
  }
  return starts || result != PLAIT_NO_PROGRESS;
}

static void list_waits(void *worker, plait_wait_list *waits) {
  plait_executor *self = worker;
  if (self->path == PLAIT_NOT_STARTED) return;
  waits->call.number = self->number;
  waits->call.timeout = self->requests.first->timeout;
  plait_pipeline_list_waits(&self->execution, waits);
}

static plait_call_text describe(const plait_request *request) {
  return plait_signature_describe(&plait_request_call(request)->signature);
}

const plait_worker_ops plait_executor_ops = {admit, advance, list_waits, abandon, describe, false};

plait_status plait_executor_init(plait_executor *executor, plait_link_table *links,
                                 plait_control *control, const plait_settings *settings,
                                 plait_regions *regions, const uint64_t *hosts) {
  executor->execution.links = links;
  executor->execution.control = control;
  executor->execution.topology = &executor->planner.topology;
  executor->execution.regions = regions;
  plait_status status =
      plait_planner_init(&executor->planner, hosts, links->size, NULL, settings->transport);
  if (status == PLAIT_OK)
    status = plait_planner_init(&executor->in_order_planner, hosts, links->size,
                                &executor->planner.topology, settings->transport);
  if (status != PLAIT_OK) return status;
  /* It waits for the sends of one stage and the receives of another, on links and in the arena. */
  return plait_work_queue_create(&plait_executor_ops, executor, 2 * PLAIT_FAN_MAX + 2, control,
                                 settings, &executor->queue);
}

void plait_executor_free(plait_executor *executor) {
  plait_work_queue_destroy(executor->queue);
  plait_scratch_free(&executor->execution.scratch);
  free((void *)executor->execution.arena_sources);
  plait_zero_copy_free(&executor->execution.zero_copy);
  plait_planner_free(&executor->planner);
  plait_planner_free(&executor->in_order_planner);
}
