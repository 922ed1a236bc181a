/* How requests enter a work queue, and one poll by its driver. */
#include "progress/work_queue.h"

#include <stdlib.h>

#include "base/descriptor.h"
#include "os/poll.h"
#include "progress/traffic.h"

plait_status plait_work_queue_create(const plait_worker_ops *ops, void *worker, int32_t most_waits,
                                     plait_control *control, const plait_settings *settings,
                                     plait_work_queue **queue) {
  *queue = malloc(sizeof **queue);
  if (!*queue) return plait_fail_memory("a work queue");
  **queue = (plait_work_queue){.references = 1,
                               .ops = ops,
                               .worker = worker,
                               .control = control,
                               .settings = settings,
                               .most_waits = most_waits,
                               .wakeup = -1,
                               .lock = PLAIT_MUTEX_INITIALIZER};
  plait_condition_init(&(*queue)->changed);
  return PLAIT_OK;
}

void plait_work_queue_unreference(plait_work_queue *queue) {
  if (--queue->references == 0) free(queue);
}

void plait_work_queue_destroy(plait_work_queue *queue) {
  if (!queue) return;
  PLAIT_ASSERT(!plait_work_queue_has_work(queue) && queue->waiters == 0 && !queue->thread);
  plait_close(queue->wakeup);
  free(queue->waits.entries);
  free(queue->awaited);
  free(queue->polled);
  plait_work_queue_unreference(queue);
}

/* The driver sets `asleep` before its last look. So either it sees the change, or this sees it
 * asleep. */
void plait_work_queue_wake(plait_work_queue *queue) {
  if (queue->asleep && atomic_exchange(&queue->asleep, false))
    plait_os_wakeup_signal(queue->wakeup);
}

void plait_work_queue_leave(plait_work_queue *queue) {
  PLAIT_ASSERT(plait_mutex_is_held(&queue->lock));
  plait_owner_release(&queue->driver);
  bool contended = queue->waiters > 0 || queue->closing;
  queue->state &= ~(uint32_t)(PLAIT_QUEUE_CLAIMED | (contended ? 0 : PLAIT_QUEUE_CONTENDED));
  pthread_cond_broadcast(&queue->changed);
}

void plait_work_queue_submit(plait_work_queue *queue, plait_request *request) {
  PLAIT_ASSERT(plait_mutex_is_held(&queue->lock));
  request->queue = queue;
  plait_request_fifo_push(&queue->submitted, request);
  queue->has_submitted = true;
  if (atomic_fetch_or(&queue->state, PLAIT_QUEUE_CONTENDED) & PLAIT_QUEUE_CLAIMED)
    plait_work_queue_wake(queue);
}

static void admit_submitted(plait_work_queue *queue) {
  plait_mutex_lock(&queue->lock);
  plait_request_fifo submitted = queue->submitted;
  queue->submitted = (plait_request_fifo){0};
  queue->has_submitted = false;
  plait_mutex_unlock(&queue->lock);
  for (plait_request *request; (request = plait_request_fifo_pop(&submitted));) {
    plait_work_queue_count_pending(queue, 1);
    plait_work_queue_admit(queue, request);
  }
}

bool plait_work_queue_progress(plait_work_queue *queue) {
  PLAIT_ASSERT(plait_work_queue_is_driver(queue) && !plait_mutex_is_held(&queue->lock));
  bool admits = queue->has_submitted;
  if (admits) admit_submitted(queue);
  if (queue->closing) {
    queue->ops->abandon(queue->worker);
    return true;
  }
  int32_t pending = queue->pending;
  /* An internal request may end although nothing has moved. */
  if (!queue->ops->advance(queue->worker)) return admits || queue->pending < pending;
  plait_work_queue_end_idle(queue);
  return true;
}

void plait_work_queue_count_idle_time(plait_work_queue *queue) {
  PLAIT_ASSERT(plait_work_queue_is_driver(queue));
  atomic_store_explicit(&queue->stalled_since, 0, memory_order_relaxed);
  plait_counter_add(&queue->waited, (uint64_t)(plait_now() - queue->idle_since));
  queue->idle_since = 0;
  queue->stall = (plait_stall){0};
}
