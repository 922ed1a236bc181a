/* Who drives a lane, and how requests enter and leave it. */
#include "progress/work_queue.h"

#include <stdlib.h>

#include "base/descriptor.h"
#include "progress/background.h"
#include "progress/traffic.h"
#include "progress/waiting.h"

/* QUEUED is set, under the lock, while requests are pending or the lane closes. It keeps callers
 * off the quick way in and out. */
enum { CLAIMED = 1, QUEUED = 2 };

/* A request's first messages leave on the caller's thread, and a short one may end there. */
enum { TURNS_AT_START = 4 };

static _Thread_local bool in_callback;

bool plait_lane_in_callback(void) { return in_callback; }

plait_status plait_lane_create(const plait_work *kind, void *work, int32_t most_waits,
                               plait_monitor *monitor, const plait_settings *settings,
                               plait_lane **lane) {
  *lane = malloc(sizeof **lane);
  if (!*lane) return plait_fail_memory("a lane");
  **lane = (plait_lane){.kind = kind,
                        .work = work,
                        .monitor = monitor,
                        .settings = settings,
                        .most_waits = most_waits,
                        .generation = plait_fork_generation(),
                        .bell.descriptor = -1,
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .changed = PTHREAD_COND_INITIALIZER,
                        .references = 1};
  return PLAIT_OK;
}

static void unreference(plait_lane *lane) {
  pthread_mutex_lock(&lane->lock);
  bool last = --lane->references == 0;
  pthread_mutex_unlock(&lane->lock);
  if (last) free(lane);
}

void plait_lane_release(plait_lane *lane) {
  if (!lane) return;
  plait_waiting_free(lane);
  unreference(lane);
}

void plait_lane_drop(plait_request *request) {
  if (--request->references > 0) return;
  unreference(request->lane);
  free(request->arrays);
  free(request);
}

/* ---- Ending requests ---- */

static void note_reported(plait_lane *lane, const plait_request *request) {
  if (request->message == lane->message) lane->reported = true;
}

plait_status plait_lane_outcome(plait_lane *lane, const plait_request *request) {
  if (request->status == PLAIT_OK) return PLAIT_OK;
  note_reported(lane, request);
  return plait_fail(request->status, "%s", request->message);
}

static void call_back(const plait_request *request, plait_completion_fn fn, void *user) {
  note_reported(request->lane, request);
  bool outer = in_callback;
  in_callback = true;
  fn(request->status, request->message, user);
  in_callback = outer;
}

static void record(const plait_lane *lane, const plait_request *request) {
  plait_trace_event event = {.track = lane->track,
                             .overlaps = lane->kind->overlaps,
                             .began = request->began,
                             .ended = plait_now(),
                             .waited = (plait_time)lane->waited - request->waited_before,
                             .status = request->status};
  plait_trace_record(lane->trace, &event, lane->kind->describe(request).text);
}

void plait_lane_finish(plait_lane *lane, plait_request *request) {
  plait_waiting_end(lane);
  plait_tally(&lane->calls, !request->internal);
  if (request->began) record(lane, request);
  if (request->direct) {
    atomic_store_explicit(&request->done, true, memory_order_relaxed);
    return;
  }
  pthread_mutex_lock(&lane->lock);
  request->ended = true;
  if (request->callback) {
    pthread_mutex_unlock(&lane->lock);
    call_back(request, request->callback, request->callback_user);
    pthread_mutex_lock(&lane->lock);
  }
  /* Once it is done, a request on another thread's stack is gone. */
  bool on_heap = request->references > 0;
  request->done = true;
  if (--lane->pending == 0 && !lane->closing) lane->state &= ~(uint32_t)QUEUED;
  pthread_cond_broadcast(&lane->changed);
  pthread_mutex_unlock(&lane->lock);
  if (on_heap) plait_lane_drop(request);
}

void plait_lane_fail(plait_lane *lane, plait_request *request, uint64_t number) {
  if (lane->monitor->status == PLAIT_OK) {
    request->status = PLAIT_ERR_ABORTED;
    request->message = "the communicator was destroyed while this request was pending";
  } else {
    request->status = plait_monitor_give_up(lane->monitor, number);
    if (!lane->message[0]) memcpy(lane->message, lane->monitor->message, sizeof lane->message);
    request->message = lane->message;
  }
  plait_lane_finish(lane, request);
}

bool plait_lane_set_callback(plait_request *request, plait_completion_fn fn, void *user) {
  pthread_mutex_lock(&request->lane->lock);
  bool first = !request->has_callback, ended = request->ended;
  request->has_callback = true;
  if (first && !ended) {
    request->callback = fn;
    request->callback_user = user;
  }
  pthread_mutex_unlock(&request->lane->lock);
  if (first && ended) call_back(request, fn, user);
  return first;
}

/* ---- Driving ---- */

static void take_mail(plait_lane *lane) {
  pthread_mutex_lock(&lane->lock);
  plait_requests mail = lane->inbox;
  lane->inbox = (plait_requests){0};
  lane->has_mail = false;
  pthread_mutex_unlock(&lane->lock);
  for (plait_request *request; (request = plait_requests_take(&mail, NULL));)
    lane->kind->admit(lane->work, request);
}

bool plait_lane_turn(plait_lane *lane) {
  bool moved = lane->has_mail;
  if (moved) take_mail(lane);
  if (lane->closing) {
    lane->kind->abandon(lane->work);
    return true;
  }
  moved |= lane->kind->advance(lane->work);
  if (moved) plait_waiting_end(lane);
  return moved;
}

static bool claim(plait_lane *lane) { return !(atomic_fetch_or(&lane->state, CLAIMED) & CLAIMED); }

static void hand_on_locked(plait_lane *lane) {
  if (lane->pending > 0 && lane->waiters == 0 && !(lane->state & CLAIMED))
    plait_background_wake(lane->background);
}

static void leave_locked(plait_lane *lane) {
  lane->state &= ~(uint32_t)CLAIMED;
  pthread_cond_broadcast(&lane->changed);
}

bool plait_lane_claim_unwanted(plait_lane *lane) {
  pthread_mutex_lock(&lane->lock);
  bool claimed = lane->pending > 0 && lane->waiters == 0 && claim(lane);
  pthread_mutex_unlock(&lane->lock);
  return claimed;
}

void plait_lane_leave(plait_lane *lane, bool hand_on) {
  pthread_mutex_lock(&lane->lock);
  leave_locked(lane);
  if (hand_on || lane->has_mail) hand_on_locked(lane);
  pthread_mutex_unlock(&lane->lock);
}

static void enqueue_locked(plait_lane *lane, plait_request *request) {
  request->lane = lane;
  plait_requests_push(&lane->inbox, request);
  lane->pending++;
  lane->state |= QUEUED;
  lane->has_mail = true;
  if (lane->state & CLAIMED) plait_lane_ring(lane);
}

plait_status plait_lane_start(plait_lane *lane, plait_request *request) {
  pthread_mutex_lock(&lane->lock);
  bool refused = lane->closing, drives = false;
  if (!refused) {
    lane->references++;
    enqueue_locked(lane, request);
    /* An earlier request's callback should not run here, where the caller may hold its lock. */
    drives = lane->pending == 1 && lane->waiters == 0 && claim(lane);
    if (!drives) hand_on_locked(lane);
  }
  pthread_mutex_unlock(&lane->lock);
  if (refused) return plait_fail(PLAIT_ERR_ABORTED, "the communicator is being destroyed");
  for (int32_t turns = 0; drives && turns < TURNS_AT_START; turns++)
    if (lane->pending > 1 || !plait_lane_turn(lane)) break;
  if (drives) plait_lane_leave(lane, true);
  return PLAIT_OK;
}

static void await_locked(plait_lane *lane, plait_request *request, plait_time deadline) {
  lane->waiters++;
  do {
    if (request->done) break;
    if (claim(lane)) {
      pthread_mutex_unlock(&lane->lock);
      plait_waiting_drive(lane, request, deadline);
      pthread_mutex_lock(&lane->lock);
      leave_locked(lane);
      continue;
    }
    struct timespec until =
        plait_time_to_timespec(plait_waiting_limit(lane, plait_now(), deadline));
    if (pthread_cond_clockwait(&lane->changed, &lane->lock, CLOCK_MONOTONIC, &until) == 0) continue;
    pthread_mutex_unlock(&lane->lock);
    plait_waiting_check_interrupt(lane);
    pthread_mutex_lock(&lane->lock);
  } while (plait_now() < deadline);
  lane->waiters--;
  if (lane->closing) pthread_cond_broadcast(&lane->changed);
  hand_on_locked(lane);
}

bool plait_lane_await(plait_request *request, plait_time deadline) {
  if (request->done) return true;
  pthread_mutex_lock(&request->lane->lock);
  if (!request->done) await_locked(request->lane, request, deadline);
  pthread_mutex_unlock(&request->lane->lock);
  return request->done;
}

plait_status plait_lane_run(plait_lane *lane, plait_request *request) {
  uint32_t state = 0;
  if (atomic_compare_exchange_strong(&lane->state, &state, CLAIMED)) {
    request->direct = true;
    lane->kind->admit(lane->work, request);
    plait_waiting_drive(lane, request, PLAIT_NEVER);
    plait_lane_outcome(lane, request);
    state = CLAIMED;
    if (!atomic_compare_exchange_strong(&lane->state, &state, 0)) plait_lane_leave(lane, true);
  } else {
    pthread_mutex_lock(&lane->lock);
    enqueue_locked(lane, request);
    await_locked(lane, request, PLAIT_NEVER);
    plait_lane_outcome(lane, request);
    pthread_mutex_unlock(&lane->lock);
  }
  return request->status;
}

void plait_lane_close(plait_lane *lane) {
  pthread_mutex_lock(&lane->lock);
  lane->closing = true;
  lane->state |= QUEUED;
  plait_lane_ring(lane);
  while (lane->pending > 0 || lane->waiters > 0 || (lane->state & CLAIMED)) {
    if (lane->pending > 0 && claim(lane)) {
      pthread_mutex_unlock(&lane->lock);
      plait_lane_turn(lane);
      pthread_mutex_lock(&lane->lock);
      leave_locked(lane);
    } else {
      pthread_cond_wait(&lane->changed, &lane->lock);
    }
  }
  pthread_mutex_unlock(&lane->lock);
}
