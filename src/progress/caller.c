/* Blocking calls, starting requests, and waiting for them. */
#include "progress/caller.h"

#include "progress/progress_thread.h"
#include "progress/sleep.h"

#define INTERRUPT_INTERVAL (50 * PLAIT_MILLISECOND)

enum {
  /* A wait that is over within this many polls is not worth reading the clock for. */
  UNTIMED_POLLS = 16,
  /* Enough for a collective to send its first messages. A short one may end within them. */
  POLLS_AT_START = 4
};

/* ---- Driving ---- */

bool plait_caller_check_interrupt(const plait_work_queue *queue) {
  const plait_settings *settings = queue->settings;
  if (!settings->interrupted || !settings->interrupted(settings->interrupted_user)) return false;
  plait_control_fail(queue->control, PLAIT_ERR_ABORTED, "%s was interrupted",
                     plait_control_own_name(queue->control).text);
  return true;
}

static plait_time longest_sleep(const plait_work_queue *queue, plait_time now,
                                plait_time deadline) {
  return PLAIT_MIN(deadline - now, queue->settings->interrupted ? INTERRUPT_INTERVAL : PLAIT_NEVER);
}

static void sleep_on_links(plait_work_queue *queue, plait_time now, plait_time deadline) {
  plait_time duration = 0;
  if (!plait_sleep_prepare(queue, now, &duration)) return;
  plait_sleep_poll(queue, queue->polled, plait_sleep_descriptors(queue),
                   PLAIT_MIN(duration, longest_sleep(queue, plait_now(), deadline)));
  plait_caller_check_interrupt(queue);
}

/* Until the request is done, or the deadline has passed. */
static void drive(plait_work_queue *queue, const plait_request *request, plait_time deadline) {
  for (int32_t idle_polls = 0; !atomic_load_explicit(&request->done, memory_order_relaxed);) {
    if (plait_work_queue_progress(queue)) {
      idle_polls = 0;
      if (deadline < PLAIT_NEVER && plait_now() >= deadline) return;
      continue;
    }
    if (idle_polls < UNTIMED_POLLS && !plait_backoff_core_is_shared(&queue->backoff)) {
      idle_polls++;
      continue;
    }
    plait_time now = plait_now();
    if (!queue->idle_since) queue->idle_since = now;
    plait_backoff_action action = plait_backoff_choose(&queue->backoff, queue->idle_since, now);
    if (now >= deadline) {
      /* A loop of such waits leaves the progress thread no time to ask the watchdog. */
      if (action == PLAIT_SLEEP) plait_sleep_prepare(queue, now, &(plait_time){0});
      return;
    }
    if (action == PLAIT_SPIN) plait_cpu_relax();
    if (action == PLAIT_YIELD) plait_backoff_yield(&queue->backoff, now);
    if (action == PLAIT_SLEEP) sleep_on_links(queue, now, deadline);
  }
}

__attribute__((noinline)) static void leave_with_lock(plait_work_queue *queue) {
  plait_mutex_lock(&queue->lock);
  plait_work_queue_leave(queue);
  plait_progress_thread_hand_over(queue);
  plait_mutex_unlock(&queue->lock);
}

static inline void leave(plait_work_queue *queue) {
  if (!plait_work_queue_try_to_leave(queue)) leave_with_lock(queue);
}

/* Gives the worker a request that no other thread knows of, if this thread can become the driver
 * and the request would overtake no other. */
static inline bool claim_and_admit(plait_work_queue *queue, plait_request *request,
                                   bool must_be_alone) {
  if (!plait_work_queue_claim(queue)) return false;
  if (queue->has_submitted || queue->closing || (must_be_alone && queue->pending > 0)) {
    leave(queue);
    return false;
  }
  request->queue = queue;
  request->caller_only = true;
  plait_work_queue_admit(queue, request);
  return true;
}

/* ---- Waiting ---- */

static void await_locked(plait_work_queue *queue, plait_request *request, plait_time deadline) {
  PLAIT_ASSERT(plait_mutex_is_held(&queue->lock));
  queue->waiters++;
  queue->state |= PLAIT_QUEUE_CONTENDED;
  do {
    if (request->done) break;
    if (plait_work_queue_claim(queue)) {
      plait_mutex_unlock(&queue->lock);
      drive(queue, request, deadline);
      plait_mutex_lock(&queue->lock);
      plait_work_queue_leave(queue);
      continue;
    }
    plait_time now = plait_now();
    if (plait_mutex_wait_until(&queue->lock, &queue->changed,
                               now + longest_sleep(queue, now, deadline)))
      continue;
    plait_mutex_unlock(&queue->lock);
    plait_caller_check_interrupt(queue);
    plait_mutex_lock(&queue->lock);
  } while (plait_now() < deadline);
  queue->waiters--;
  if (queue->closing) pthread_cond_broadcast(&queue->changed);
  plait_progress_thread_hand_over(queue);
}

void plait_caller_mark_watched(plait_request *request) {
  uint8_t interest = PLAIT_NOT_AWAITED;
  if (request->done || request->interest != interest ||
      !atomic_compare_exchange_strong(&request->interest, &interest, PLAIT_WATCHED))
    return;
  plait_mutex_lock(&request->queue->lock);
  plait_progress_thread_expedite(request->queue);
  plait_mutex_unlock(&request->queue->lock);
}

static void mark_awaited(plait_request *request) {
  atomic_store_explicit(&request->interest, PLAIT_AWAITED, memory_order_relaxed);
}

bool plait_caller_wait_until(plait_request *request, plait_time deadline) {
  if (request->done) return true;
  if (deadline >= PLAIT_NEVER) mark_awaited(request);
  plait_work_queue *queue = request->queue;
  if (plait_work_queue_claim(queue)) {
    drive(queue, request, deadline);
    leave(queue);
  } else {
    plait_mutex_lock(&queue->lock);
    await_locked(queue, request, deadline);
    plait_mutex_unlock(&queue->lock);
  }
  plait_caller_mark_watched(request);
  return request->done;
}

/* For a request that no other thread uses. */
static void drop_queues_reference(plait_request *request) {
  if (request->references == 1)
    plait_request_unreference(request);
  else
    atomic_store_explicit(&request->references, 1, memory_order_relaxed);
}

void plait_caller_wait(plait_request *request) {
  plait_work_queue *queue = request->queue;
  if (request->completion_flags || !plait_work_queue_claim(queue)) {
    plait_caller_wait_until(request, PLAIT_NEVER);
    return;
  }
  /* No other thread may use it any more, so it can end as a blocking call does. */
  if (!request->done && !queue->has_submitted) {
    request->caller_only = true;
    plait_work_queue_count_pending(queue, -1);
    drop_queues_reference(request);
  }
  mark_awaited(request);
  drive(queue, request, PLAIT_NEVER);
  leave(queue);
}

plait_status plait_caller_run_blocking(plait_work_queue *queue, plait_request *request) {
  mark_awaited(request);
  /* The outcome is read before this thread leaves, after which another may destroy the queue. */
  if (claim_and_admit(queue, request, false)) {
    drive(queue, request, PLAIT_NEVER);
    if (request->status != PLAIT_OK) plait_request_report(queue, request);
    leave(queue);
  } else {
    plait_mutex_lock(&queue->lock);
    plait_work_queue_submit(queue, request);
    await_locked(queue, request, PLAIT_NEVER);
    plait_request_report(queue, request);
    plait_mutex_unlock(&queue->lock);
  }
  return request->status;
}

/* ---- Starting ---- */

static plait_status refuse_while_closing(void) {
  return plait_fail(PLAIT_ERR_ABORTED, "the communicator is being destroyed");
}

/* If the thread cannot be started the communicator fails, since other ranks wait for this call. */
__attribute__((cold)) static plait_status start_progress_thread(plait_work_queue *queue) {
  plait_mutex_lock(&queue->lock);
  bool closing = queue->closing;
  plait_status status = closing || queue->thread ? PLAIT_OK : plait_progress_thread_start(queue);
  plait_mutex_unlock(&queue->lock);
  if (status == PLAIT_OK) return closing ? refuse_while_closing() : PLAIT_OK;
  plait_fail_locally(queue->control, status);
  return plait_sticky_error_report(&queue->control->error);
}

static plait_status submit(plait_work_queue *queue, plait_request *request, bool expedite) {
  plait_mutex_lock(&queue->lock);
  bool closing = queue->closing;
  if (!closing) {
    queue->references++;
    plait_work_queue_submit(queue, request);
    if (expedite) plait_progress_thread_expedite(queue);
    plait_progress_thread_hand_over(queue);
  }
  plait_mutex_unlock(&queue->lock);
  return closing ? refuse_while_closing() : PLAIT_OK;
}

plait_status plait_caller_submit_without_driving(plait_work_queue *queue, plait_request *request) {
  plait_status status = queue->thread ? PLAIT_OK : start_progress_thread(queue);
  return status == PLAIT_OK ? submit(queue, request, true) : status;
}

/* No other request may end here, as the caller may hold a lock that its callback takes. A send or a
 * receive sends its first packet when it is admitted. A collective needs polls of the whole queue,
 * so it gets them only if it is alone there. */
plait_status plait_caller_start(plait_work_queue *queue, plait_request *request) {
  plait_status status = queue->thread ? PLAIT_OK : start_progress_thread(queue);
  if (status != PLAIT_OK) return status;
  bool needs_polls = !queue->ops->concurrent;
  if (!claim_and_admit(queue, request, needs_polls)) return submit(queue, request, false);
  for (int32_t polls = 0; needs_polls && polls < POLLS_AT_START && !request->done; polls++)
    if (!queue->ops->advance(queue->worker)) break;
  request->caller_only = false;
  if (request->done && request->status == PLAIT_OK)
    request->queue = NULL;
  else
    queue->references++;
  if (request->done)
    drop_queues_reference(request);
  else
    plait_work_queue_count_pending(queue, 1);
  leave(queue);
  return PLAIT_OK;
}

/* ---- Closing ---- */

void plait_caller_close(plait_work_queue *queue) {
  plait_mutex_lock(&queue->lock);
  queue->closing = true;
  queue->state |= PLAIT_QUEUE_CONTENDED;
  plait_work_queue_wake(queue);
  /* The claim is read last: a waiter can take it at any time, but cannot leave without the lock. */
  while (plait_work_queue_has_work(queue) || queue->waiters > 0 ||
         (queue->state & PLAIT_QUEUE_CLAIMED)) {
    if (plait_work_queue_has_work(queue) && plait_work_queue_claim(queue)) {
      plait_mutex_unlock(&queue->lock);
      plait_work_queue_progress(queue);
      plait_mutex_lock(&queue->lock);
      plait_work_queue_leave(queue);
    } else {
      plait_mutex_wait(&queue->lock, &queue->changed);
    }
  }
  plait_mutex_unlock(&queue->lock);
  plait_progress_thread_join(queue);
}
