/* How the driver of a stalled work queue sleeps: in poll, on the links that the worker waits for
 * and on the queue's wake-up descriptor. Before each sleep the watchdog judges the stall. */
#ifndef PLAIT_PROGRESS_SLEEP_H
#define PLAIT_PROGRESS_SLEEP_H

#include "progress/work_queue.h"

/* Arms the links, looks for work once more, and asks the watchdog. False if there is more to do.
 * Otherwise the driver should poll the first plait_sleep_descriptors of `queue->polled`, for up to
 * `duration`. */
bool plait_sleep_prepare(plait_work_queue *queue, plait_time now, plait_time *duration);

static inline size_t plait_sleep_descriptors(const plait_work_queue *queue) {
  return (size_t)queue->waits.count + 1;
}

/* Fails the communicator if poll does. It does not touch what is the driver's. */
void plait_sleep_poll(const plait_work_queue *queue, struct pollfd *descriptors, size_t count,
                      plait_time duration);

/* Fails the communicator with the thread's last error, because this rank lacks something. */
void plait_fail_locally(plait_control *control, plait_status status);

#endif
