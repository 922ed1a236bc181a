/* Arming links, and polling them. */
#include "progress/sleep.h"

#include <errno.h>
#include <stdlib.h>

#include "base/running_time.h"
#include "os/poll.h"

void plait_fail_locally(plait_control *control, plait_status status) {
  plait_control_fail(control, status, "%s cannot go on: %s", plait_control_own_name(control).text,
                     plait_last_error());
}

/* Many queues never sleep, so this waits until one does. */
static plait_status allocate_for_sleep(plait_work_queue *queue) {
  size_t count = (size_t)queue->most_waits;
  if (!queue->waits.entries) queue->waits.entries = calloc(count, sizeof(plait_wait_entry));
  if (!queue->awaited) queue->awaited = calloc(count, sizeof(plait_awaited));
  if (!queue->polled) queue->polled = calloc(count + 1, sizeof(struct pollfd));
  if (!queue->waits.entries || !queue->awaited || !queue->polled)
    return plait_fail_memory("the list of links to wait for");
  queue->wakeup = plait_os_wakeup_create();
  return queue->wakeup >= 0 ? PLAIT_OK
                            : plait_fail_system(errno, "cannot make a wake-up descriptor");
}

/* False if some link has no descriptor, and so cannot wake the sleeper. */
static bool arm_links(plait_work_queue *queue) {
  bool all_can_wake = true;
  for (int32_t i = 0; i < queue->waits.count; i++) {
    plait_link *link = queue->waits.entries[i].link;
    short events = queue->waits.entries[i].events;
    queue->polled[i + 1] = (struct pollfd){.fd = -1};
    if (!link || !(events & ~link->ended)) continue;
    short polled = link->transport->arm(link, (short)(events & ~link->ended));
    if (events & ~link->ended)
      queue->polled[i + 1] = (struct pollfd){.fd = link->descriptor, .events = polled};
    all_can_wake &= link->descriptor >= 0;
  }
  return all_can_wake;
}

static plait_status check_for_local_faults(const plait_wait_list *waits) {
  for (int32_t i = 0; i < waits->count; i++) {
    const plait_link *link = waits->entries[i].link;
    if (link && link->fault) return plait_fail(PLAIT_ERR_SYSTEM, "%s", link->fault);
  }
  return PLAIT_OK;
}

/* False if the stalled calls must end with the sticky error. */
static bool ask_watchdog(plait_work_queue *queue, plait_time *duration) {
  plait_time now = plait_running_time(), next_check = 0;
  if (!queue->stall.since) queue->stall.since = now;
  plait_wait_list_summarise(&queue->waits, queue->awaited);
  if (plait_control_check_stall(queue->control, &queue->stall, &queue->waits.call, now,
                                &next_check))
    return false;
  if (queue->waits.wake_by) next_check = PLAIT_MIN(next_check, queue->waits.wake_by);
  *duration = PLAIT_MIN(next_check - now, PLAIT_LONGEST_SLEEP);
  return true;
}

static bool give_up(plait_work_queue *queue, plait_status local_failure) {
  if (local_failure != PLAIT_OK) plait_fail_locally(queue->control, local_failure);
  queue->ops->abandon(queue->worker);
  return false;
}

bool plait_sleep_prepare(plait_work_queue *queue, plait_time now, plait_time *duration) {
  PLAIT_ASSERT(plait_work_queue_is_driver(queue));
  plait_status status = queue->wakeup < 0 ? allocate_for_sleep(queue) : PLAIT_OK;
  if (status != PLAIT_OK) return give_up(queue, status);
  plait_os_wakeup_reset(queue->wakeup);
  queue->asleep = true;
  queue->polled[0] = (struct pollfd){.fd = queue->wakeup, .events = POLLIN};
  queue->waits = (plait_wait_list){.entries = queue->waits.entries};
  queue->ops->list_waits(queue->worker, &queue->waits);
  PLAIT_ASSERT(queue->waits.count <= queue->most_waits);
  bool all_can_wake = arm_links(queue);
  if (plait_work_queue_progress(queue)) return false;

  if (!queue->idle_since) queue->idle_since = now;
  status = check_for_local_faults(&queue->waits);
  if (status != PLAIT_OK || !ask_watchdog(queue, duration)) return give_up(queue, status);
  atomic_store_explicit(&queue->stalled_since, queue->idle_since, memory_order_release);
  if (!all_can_wake)
    *duration =
        PLAIT_MIN(*duration, PLAIT_MIN((now - queue->idle_since) / 16, PLAIT_LONGEST_BUSY_WAIT));
  return true;
}

void plait_sleep_poll(const plait_work_queue *queue, struct pollfd *descriptors, size_t count,
                      plait_time duration) {
  if (plait_os_poll(descriptors, count, plait_time_to_timespec(PLAIT_MAX(duration, 0))) < 0 &&
      errno != EINTR)
    plait_fail_locally(queue->control, plait_fail_system(errno, "poll failed"));
}
