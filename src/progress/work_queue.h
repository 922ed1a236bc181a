/* A work queue holds the pending requests of one kind: a communicator has one for its collectives,
 * and one for its sends and receives. The queue knows nothing of what a request does. That is the
 * business of its worker, which is coll/executor.c or p2p/p2p.c.
 *
 * A worker is code, and not a thread. It never blocks. To make progress, a thread claims the queue
 * and calls the worker again and again. That thread is the queue's driver, and there is one at a
 * time: a caller that waits (caller.h), or else the queue's progress thread (progress_thread.h). */
#ifndef PLAIT_PROGRESS_WORK_QUEUE_H
#define PLAIT_PROGRESS_WORK_QUEUE_H

#include "base/settings.h"
#include "control/control.h"
#include "progress/backoff.h"
#include "progress/request.h"
#include "progress/trace.h"
#include "progress/wait_list.h"

/* Only the driver calls these. The worker ends requests through completion.h. */
typedef struct {
  /* Takes a new request. It may end that request, but no other. */
  void (*admit)(void *worker, plait_request *request);
  /* Does a bounded amount of work. False if there was none to do. */
  bool (*advance)(void *worker);
  /* Says what it waits for. One more `advance` follows before the driver sleeps. */
  void (*list_waits)(void *worker, plait_wait_list *list);
  /* Fails every request, after the sticky error or because the queue closes. */
  void (*abandon)(void *worker);
  /* For the timeline. */
  plait_call_text (*describe)(const plait_request *request);
  bool concurrent; /* requests run side by side, and not one after another */
} plait_worker_ops;

/* The bits of a queue's state. While one thread at a time uses the queue, it becomes the driver and
 * leaves with one atomic operation each, and never takes the lock. */
enum {
  PLAIT_QUEUE_CLAIMED = 1,
  /* Another thread waits for the driver, has submitted a request, or closes the queue. So the
   * driver must take the lock to announce that a request is done, and to leave. It changes under
   * the lock. */
  PLAIT_QUEUE_CONTENDED = 2,
  /* The progress thread will look at the queue soon, so a driver may leave requests behind without
   * waking it. It changes under the lock. */
  PLAIT_QUEUE_ON_TIMER = 4
};

/* A request may outlive its communicator, and keeps the queue alive. Only the state, the lock
 * and the copy of the error are used then. */
typedef struct plait_work_queue {
  _Atomic uint32_t state;
  _Atomic bool has_submitted, closing;
  _Atomic int32_t references;

  /* These do not change once the communicator is open. */
  const plait_worker_ops *ops;
  void *worker;
  plait_control *control;
  const plait_settings *settings;
  plait_trace *trace; /* NULL if there is none */
  int32_t track;

  /* The driver's. Any thread may read the atomic members. */
  plait_owner driver;
  _Atomic int32_t pending;  /* requests that the worker has, but for one that is `caller_only` */
  _Atomic bool handed_over; /* a caller has left some behind; the progress thread clears this */
  _Atomic uint64_t calls, waited;
  plait_time idle_since;            /* or 0 while work moves */
  plait_stall stall;                /* it begins with the first sleep */
  _Atomic plait_time stalled_since; /* `idle_since` from that sleep on, and else 0 */
  plait_backoff backoff;
  int32_t most_waits;
  plait_wait_list waits;
  plait_awaited *awaited;
  struct pollfd *polled; /* the wake-up descriptor, and then one for each entry of `waits` */

  /* The driver makes this descriptor before it first sets `asleep`. */
  int wakeup;
  _Atomic bool asleep;

  /* The lock guards the rest, though the atomic members may be read without it. Neither the worker
   * nor the user's code is called while it is held. */
  plait_mutex lock;
  pthread_cond_t changed;                         /* a request is done, or the driver has left */
  plait_request_fifo submitted;                   /* the worker has not seen these yet */
  _Atomic int32_t waiters;                        /* callers who would drive it */
  _Atomic(struct plait_progress_thread *) thread; /* NULL until one is first needed */
  /* The sticky error's message, once a request has ended with it, and whether the program has been
   * given that. */
  char error_message[PLAIT_ERROR_CAPACITY];
  _Atomic bool error_reported;
} plait_work_queue;

/* The worker lists up to `most_waits` links at a time. */
plait_status plait_work_queue_create(const plait_worker_ops *ops, void *worker, int32_t most_waits,
                                     plait_control *control, const plait_settings *settings,
                                     plait_work_queue **queue);
/* Drops the communicator's reference, once the queue is closed. NULL is accepted. */
void plait_work_queue_destroy(plait_work_queue *queue);
void plait_work_queue_unreference(plait_work_queue *queue);

/* From any thread: something has changed, so a driver that sleeps should look again. */
void plait_work_queue_wake(plait_work_queue *queue);

/* ---- Becoming the driver ---- */

static inline bool plait_work_queue_is_driver(const plait_work_queue *queue) {
  return plait_owner_is_self(&queue->driver);
}

/* False if it has a driver. */
static inline bool plait_work_queue_claim(plait_work_queue *queue) {
  if (atomic_fetch_or(&queue->state, PLAIT_QUEUE_CLAIMED) & PLAIT_QUEUE_CLAIMED) return false;
  plait_owner_acquire(&queue->driver);
  return true;
}

static inline bool plait_work_queue_has_work(const plait_work_queue *queue) {
  return queue->pending > 0 || queue->has_submitted;
}

/* Leaves without the lock, unless some other thread must be told. It is the last that the driver
 * may do with the queue, which can be destroyed from then on. */
static inline bool plait_work_queue_try_to_leave(plait_work_queue *queue) {
  uint32_t state = queue->state;
  bool has_work = plait_work_queue_has_work(queue);
  if ((state & PLAIT_QUEUE_CONTENDED) || (has_work && !(state & PLAIT_QUEUE_ON_TIMER)))
    return false;
  if (has_work) atomic_store_explicit(&queue->handed_over, true, memory_order_relaxed);
  plait_owner_release(&queue->driver);
  if (atomic_compare_exchange_strong(&queue->state, &state, state & ~(uint32_t)PLAIT_QUEUE_CLAIMED))
    return true;
  plait_owner_acquire(&queue->driver);
  return false;
}

/* ---- Under the lock ---- */

void plait_work_queue_leave(plait_work_queue *queue);
/* Queues a request for the driver to admit. */
void plait_work_queue_submit(plait_work_queue *queue, plait_request *request);

/* Whether there are requests that no thread drives, or is about to. */
static inline bool plait_work_queue_is_unattended(const plait_work_queue *queue) {
  PLAIT_ASSERT(plait_mutex_is_held(&queue->lock));
  return !(queue->state & PLAIT_QUEUE_CLAIMED) && queue->waiters == 0 &&
         plait_work_queue_has_work(queue);
}

/* ---- For the driver ---- */

/* Admits the submitted requests, and advances the worker once. False if nothing changed. */
bool plait_work_queue_progress(plait_work_queue *queue);

/* `change` is 1 or -1. */
static inline void plait_work_queue_count_pending(plait_work_queue *queue, int32_t change) {
  PLAIT_ASSERT(plait_work_queue_is_driver(queue) && queue->pending + change >= 0);
  atomic_store_explicit(&queue->pending, queue->pending + change, memory_order_relaxed);
}

void plait_work_queue_count_idle_time(plait_work_queue *queue);

/* The work has moved, so a stall is over. */
static inline void plait_work_queue_end_idle(plait_work_queue *queue) {
  if (queue->idle_since) plait_work_queue_count_idle_time(queue);
}

/* A new request restarts the timeout only if the work on it begins now. One that waits its turn, or
 * is internal, must not keep a stalled call alive. */
static inline void plait_work_queue_admit(plait_work_queue *queue, plait_request *request) {
  if (queue->idle_since && queue->ops->concurrent && !request->internal)
    plait_work_queue_count_idle_time(queue);
  queue->ops->admit(queue->worker, request);
}

#endif
