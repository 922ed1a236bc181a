/* A callback may start a request that ends at once, and give that a callback. Running the second
 * inside the first would overflow the stack in a long chain, so it is deferred until the first has
 * returned. */
#include "progress/completion.h"

#include <stdlib.h>

#include "progress/traffic.h"

/* The bits of a request's `completion_flags`. Whoever sets the later of ENDED and CALLBACK_READY
 * calls it. */
enum { ENDED = 1, HAS_CALLBACK = 2, CALLBACK_READY = 4 };

static _Thread_local struct {
  bool running;
  plait_request_fifo deferred; /* each holds a reference */
} callbacks;

bool plait_in_callback(void) { return callbacks.running; }

void plait_request_unreference(plait_request *request) {
  PLAIT_ASSERT(request->references > 0);
  if (request->references > 1 && --request->references > 0) return;
  if (request->queue) plait_work_queue_unreference(request->queue);
  if (request->owned) free(request->owned);
  free(request);
}

static void note_reported(plait_work_queue *queue, const plait_request *request) {
  if (request->status != PLAIT_OK && request->message == queue->error_message)
    queue->error_reported = true;
}

plait_status plait_request_report(plait_work_queue *queue, const plait_request *request) {
  PLAIT_ASSERT(request->done);
  if (request->status == PLAIT_OK) return PLAIT_OK;
  note_reported(queue, request);
  return plait_fail(request->status, "%s", request->message);
}

/* ---- Callbacks ---- */

static void call(const plait_request *request, plait_completion_fn fn, void *user) {
  PLAIT_ASSERT(!request->queue || !plait_mutex_is_held(&request->queue->lock));
  note_reported(request->queue, request);
  fn(request->status, request->message, user);
}

static void call_deferred(plait_request *request) {
  call(request, request->callback, request->callback_user);
  plait_request_unreference(request);
}

static void call_with_all_that_it_defers(const plait_request *request, plait_completion_fn fn,
                                         void *user) {
  bool outer = callbacks.running;
  callbacks.running = true;
  call(request, fn, user);
  for (plait_request *next; !outer && (next = plait_request_fifo_pop(&callbacks.deferred));)
    call_deferred(next);
  callbacks.running = outer;
}

void plait_request_run_deferred_callback(plait_request *request) {
  if (!(request->completion_flags & HAS_CALLBACK)) return;
  plait_request_fifo all = callbacks.deferred;
  callbacks.deferred = (plait_request_fifo){0};
  bool found = false;
  for (plait_request *next; (next = plait_request_fifo_pop(&all));) {
    found |= next == request;
    if (next != request) plait_request_fifo_push(&callbacks.deferred, next);
  }
  if (found) call_deferred(request);
}

bool plait_request_set_callback(plait_request *request, plait_completion_fn fn, void *user) {
  if (atomic_fetch_or(&request->completion_flags, HAS_CALLBACK) & HAS_CALLBACK) return false;
  request->callback = fn;
  request->callback_user = user;
  if (!(atomic_fetch_or(&request->completion_flags, CALLBACK_READY) & ENDED)) return true;
  if (callbacks.running) {
    request->references++;
    plait_request_fifo_push(&callbacks.deferred, request);
  } else {
    call_with_all_that_it_defers(request, fn, user);
  }
  return true;
}

/* ---- Ending ---- */

static void add_to_timeline(const plait_work_queue *queue, const plait_request *request) {
  plait_trace_event event = {.track = queue->track,
                             .overlaps = queue->ops->concurrent,
                             .began = request->began,
                             .ended = plait_now(),
                             .waited = (plait_time)queue->waited - request->waited_before,
                             .status = request->status};
  plait_trace_record(queue->trace, &event, queue->ops->describe(request).text);
}

static void complete_pending(plait_work_queue *queue, plait_request *request) {
  if (atomic_fetch_or(&request->completion_flags, ENDED) & CALLBACK_READY)
    call_with_all_that_it_defers(request, request->callback, request->callback_user);
  plait_work_queue_count_pending(queue, -1);
  /* Once it is done, a request on another thread's stack is gone. */
  bool on_heap = request->references > 0;
  /* A waiter marks the queue before it looks at `done`, so one of the two sees the other. */
  request->done = true;
  if (queue->state & PLAIT_QUEUE_CONTENDED) {
    plait_mutex_lock(&queue->lock);
    pthread_cond_broadcast(&queue->changed);
    plait_mutex_unlock(&queue->lock);
  }
  if (on_heap) plait_request_unreference(request);
}

void plait_request_complete(plait_work_queue *queue, plait_request *request) {
  PLAIT_ASSERT(plait_work_queue_is_driver(queue) && !request->done);
  if (!request->internal) plait_work_queue_end_idle(queue);
  plait_counter_add(&queue->calls, !request->internal);
  if (request->began) add_to_timeline(queue, request);
  if (request->caller_only) {
    /* Another request's callback may have given it one while plait_wait was driving. */
    if (request->completion_flags & CALLBACK_READY)
      call_with_all_that_it_defers(request, request->callback, request->callback_user);
    atomic_store_explicit(&request->completion_flags, request->completion_flags | ENDED,
                          memory_order_relaxed);
    atomic_store_explicit(&request->done, true, memory_order_relaxed);
  } else {
    complete_pending(queue, request);
  }
}

void plait_request_fail(plait_work_queue *queue, plait_request *request) {
  const plait_sticky_error *error = &queue->control->error;
  request->status = plait_sticky_error_status(error);
  if (request->status == PLAIT_OK) {
    PLAIT_ASSERT(queue->closing);
    request->status = PLAIT_ERR_ABORTED;
    request->message = "the communicator was destroyed while this request was pending";
  } else {
    if (!queue->error_message[0])
      memcpy(queue->error_message, plait_sticky_error_message(error), sizeof queue->error_message);
    request->message = queue->error_message;
  }
  plait_request_complete(queue, request);
}
