/* The calls go on meanwhile, so this reads only atomic members, and what the control plane's lock
 * guards. */
#include "comm/activity.h"

#include <stdio.h>

#include "base/running_time.h"

static plait_time time_since(plait_time time) {
  return time ? PLAIT_MAX(plait_now() - time, 0) : 0;
}

/* A progress thread sleeps without the claim. */
static bool has_caller(const plait_work_queue *queue) {
  return (queue->state & PLAIT_QUEUE_CLAIMED) || queue->waiters > 0;
}

static plait_activity collective_of(plait_comm *comm) {
  const plait_work_queue *queue = comm->executor.queue;
  const plait_call_history *history = &comm->control.history;
  plait_time stalled_since = queue->stalled_since;
  uint64_t number = plait_call_history_entered(history);
  plait_signature signature;
  /* A call that has failed never counts as completed. */
  if (number <= plait_call_history_completed(history) ||
      !(has_caller(queue) || plait_work_queue_has_work(queue)) ||
      !plait_call_history_find(history, number, &signature))
    return (plait_activity){0};
  plait_activity activity = {.call = plait_signature_describe(&signature),
                             .comm = plait_comm_key(comm),
                             .blocks = has_caller(queue)};
  if (stalled_since == queue->stalled_since) activity.idle = time_since(stalled_since);
  plait_sleep_notes notes = plait_control_sleep_notes(&comm->control);
  plait_time since_first_sleep =
      notes.collective == number ? plait_running_time() - notes.first_sleep : 0;
  activity.duration = PLAIT_MAX(activity.idle, since_first_sleep);
  return activity;
}

static plait_activity send_or_receive_of(plait_comm *comm) {
  const plait_work_queue *queue = comm->p2p.queue;
  int32_t pending = comm->control.history.p2p_pending;
  if (pending == 0) return (plait_activity){0};
  plait_activity activity = {
      .call = {"send or recv"}, .comm = plait_comm_key(comm), .blocks = has_caller(queue)};
  plait_time stalled_since = queue->stalled_since;
  plait_sleep_notes notes = plait_control_sleep_notes(&comm->control);
  if (!stalled_since || stalled_since != queue->stalled_since) return activity;
  activity.duration = activity.idle = time_since(stalled_since);
  activity.awaited = notes.p2p_awaited;
  activity.call = notes.p2p_title;
  if (pending > 1)
    (void)snprintf(activity.call.text, sizeof activity.call.text, "%.128s, and %d more",
                   notes.p2p_title.text, pending - 1);
  return activity;
}

/* For a call that waits for other ranks outside a work queue, or else has a `since` of 0. */
static plait_activity waiting_in(plait_call_text call, uint64_t comm, plait_time since) {
  plait_time duration = time_since(since);
  return since ? (plait_activity){call, comm, duration, duration, .blocks = true}
               : (plait_activity){0};
}

static plait_activity lifecycle_call_of(plait_comm *comm) {
  plait_time since = comm->paused_since;
  if (!since) return (plait_activity){0};
  plait_call_text call = {"the making of a communicator"};
  if (plait_control_peer(&comm->control, comm->rank).report.flags & PLAIT_REPORT_SHRINKING)
    call = (plait_call_text){"plait_comm_shrink"};
  if (!comm->accepts_links) call = (plait_call_text){"plait_comm_destroy"};
  return waiting_in(call, plait_comm_key(comm), since);
}

/* What blocks the program matters most, and then what has lasted longest. */
static void keep_if_it_matters_more(plait_activity *kept, plait_activity other) {
  if (!other.call.text[0]) return;
  if (!kept->call.text[0] ||
      (other.blocks != kept->blocks ? other.blocks : other.duration > kept->duration))
    *kept = other;
}

void plait_activity_describe(const plait_context *contexts, plait_comm *comm,
                             plait_survey_answer *answer) {
  plait_survey_describe_history(&comm->control, answer);
  answer->other = waiting_in((plait_call_text){"plait_comm_create"}, 0, plait_start_up_began());
  for (const plait_context *context = contexts; context; context = context->next_surveyed) {
    for (plait_comm *each = context->comms; each; each = each->next) {
      plait_time waited = (plait_time)(each->executor.queue->waited + each->p2p.queue->waited);
      plait_activity collective = collective_of(each), p2p = send_or_receive_of(each);
      waited += collective.idle + p2p.idle;
      answer->process_waited += waited;
      if (each == comm) {
        answer->waited = waited;
        answer->collective = collective;
      } else {
        keep_if_it_matters_more(&answer->other, collective);
      }
      keep_if_it_matters_more(&answer->other, p2p);
      keep_if_it_matters_more(&answer->other, lifecycle_call_of(each));
    }
  }
}
