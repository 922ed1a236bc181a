/* Many programs start a few requests and wait for them at once. Waking the thread for those would
 * cost several times what a short message does. So while requests keep coming, the thread looks at
 * the queue on a timer, and callers do not wake it. When that has delayed some work, they wake it
 * again for a while. */
#include "progress/progress_thread.h"

#include <stdlib.h>

#include "base/thread.h"
#include "os/poll.h"
#include "os/thread.h"
#include "progress/sleep.h"

/* The core may be the one that the caller computes on, so there is little spinning and no yielding:
 * a thread that yields loses its turn, while one that sleeps is woken at once. */
#define SPIN (20 * PLAIT_MICROSECOND)
#define TIMER_PERIOD (500 * PLAIT_MICROSECOND)

enum {
  /* The timer stops after this many periods without a hand-over. */
  IDLE_PERIODS = 20,
  /* After a delay, this many hand-overs wake the thread before the timer is trusted again. */
  PROMPT_HAND_OVERS = 128
};

/* The queue's lock guards it, except for `polled`, which is the thread's own. */
typedef struct plait_progress_thread {
  plait_work_queue *queue;
  pthread_t thread;
  pthread_cond_t condition;
  bool sleeps_on_links; /* and not on the condition */
  bool woken;           /* by a hand-over, since it last drove */
  int32_t periods_left, prompt_hand_overs_left;
  struct pollfd polled[]; /* a copy of the queue's, which a caller may change meanwhile */
} progress_thread;

/* Drives until a caller wants the queue or no request is left, and then gives 0. Or it gets ready
 * to sleep, and gives the number of descriptors in `self->polled`. */
static size_t drive(progress_thread *self, bool *moved, plait_time *duration) {
  plait_work_queue *queue = self->queue;
  for (plait_time last_move = plait_now();
       queue->waiters == 0 && plait_work_queue_has_work(queue);) {
    bool moves = plait_work_queue_progress(queue);
    plait_time now = plait_now();
    if (moves) {
      *moved = true;
      last_move = now;
    } else if ((queue->stall.since || now - last_move >= SPIN) &&
               plait_sleep_prepare(queue, now, duration)) {
      size_t count = plait_sleep_descriptors(queue);
      memcpy(self->polled, queue->polled, count * sizeof *self->polled);
      return count;
    }
  }
  return 0;
}

static void set_on_timer(plait_work_queue *queue, bool on_timer) {
  PLAIT_ASSERT(plait_mutex_is_held(&queue->lock));
  if (on_timer == !(queue->state & PLAIT_QUEUE_ON_TIMER)) queue->state ^= PLAIT_QUEUE_ON_TIMER;
}

/* It sleeps without the claim, so that a caller can take the queue without waiting for it. */
static void take_over(progress_thread *self, bool was_delayed) {
  plait_work_queue *queue = self->queue;
  bool moved = false;
  plait_time duration = 0;
  set_on_timer(queue, false);
  plait_mutex_unlock(&queue->lock);
  size_t count = drive(self, &moved, &duration);
  plait_mutex_lock(&queue->lock);
  plait_work_queue_leave(queue);
  if (moved && was_delayed) self->prompt_hand_overs_left = PROMPT_HAND_OVERS;
  /* What ends the sleep, or would have, is work that must not wait for the timer. */
  self->woken = true;
  if (count == 0 || queue->has_submitted || queue->closing) return;
  self->sleeps_on_links = true;
  plait_mutex_unlock(&queue->lock);
  plait_sleep_poll(queue, self->polled, count, duration);
  plait_mutex_lock(&queue->lock);
  self->sleeps_on_links = false;
  /* If a caller ended the sleep, more calls are likely to follow, as in a loop of them beside a
   * receive that stays posted. Those should find the thread on its timer. */
  if (queue->handed_over && self->prompt_hand_overs_left == 0) self->woken = false;
}

static bool should_use_timer(progress_thread *self) {
  if (atomic_exchange(&self->queue->handed_over, false))
    self->periods_left = IDLE_PERIODS;
  else if (self->periods_left > 0)
    self->periods_left--;
  return self->periods_left > 0 && self->prompt_hand_overs_left == 0;
}

static void *run(void *argument) {
  progress_thread *self = argument;
  plait_work_queue *queue = self->queue;
  plait_os_name_thread("plait-progress");
  plait_mutex_lock(&queue->lock);
  /* Requests are unattended for a moment between their start and the wait for them, so the timer
   * must find them so twice in a row. */
  for (bool seen_before = false; !queue->closing;) {
    bool on_timer = should_use_timer(self);
    set_on_timer(queue, on_timer);
    bool unattended = plait_work_queue_is_unattended(queue);
    if (unattended && (self->woken || seen_before || !on_timer) && plait_work_queue_claim(queue)) {
      take_over(self, on_timer && !self->woken);
      seen_before = false;
      continue;
    }
    seen_before = unattended;
    self->woken = false;
    if (on_timer)
      plait_mutex_wait_until(&queue->lock, &self->condition, plait_now() + TIMER_PERIOD);
    else
      plait_mutex_wait(&queue->lock, &self->condition);
  }
  plait_mutex_unlock(&queue->lock);
  return NULL;
}

plait_status plait_progress_thread_start(plait_work_queue *queue) {
  PLAIT_ASSERT(plait_mutex_is_held(&queue->lock) && !queue->thread);
  progress_thread *self =
      malloc(sizeof *self + ((size_t)queue->most_waits + 1) * sizeof *self->polled);
  if (!self) return plait_fail_memory("a progress thread");
  *self = (progress_thread){.queue = queue};
  plait_condition_init(&self->condition);
  int code = plait_thread_create(&self->thread, run, self);
  if (code != 0) {
    free(self);
    return plait_fail_system(code, "cannot start a progress thread");
  }
  queue->thread = self;
  return PLAIT_OK;
}

static void wake(progress_thread *self) {
  self->woken = true;
  if (self->sleeps_on_links)
    plait_os_wakeup_signal(self->queue->wakeup);
  else
    pthread_cond_signal(&self->condition);
}

void plait_progress_thread_hand_over(plait_work_queue *queue) {
  progress_thread *self = queue->thread;
  /* Without a thread, every pending request has a caller that is about to wait for it. */
  if (!self || !plait_work_queue_is_unattended(queue)) return;
  queue->handed_over = true;
  if (self->prompt_hand_overs_left > 0) self->prompt_hand_overs_left--;
  if (!(queue->state & PLAIT_QUEUE_ON_TIMER)) wake(self);
}

void plait_progress_thread_expedite(plait_work_queue *queue) {
  PLAIT_ASSERT(plait_mutex_is_held(&queue->lock));
  progress_thread *self = queue->thread;
  if (!self) return;
  self->prompt_hand_overs_left = PROMPT_HAND_OVERS;
  set_on_timer(queue, false);
  if (!self->sleeps_on_links && plait_work_queue_is_unattended(queue)) wake(self);
}

void plait_progress_thread_join(plait_work_queue *queue) {
  plait_mutex_lock(&queue->lock);
  PLAIT_ASSERT(queue->closing && !plait_work_queue_has_work(queue));
  progress_thread *self = queue->thread;
  queue->thread = NULL;
  if (self) wake(self);
  plait_mutex_unlock(&queue->lock);
  if (self) pthread_join(self->thread, NULL);
  free(self);
}
