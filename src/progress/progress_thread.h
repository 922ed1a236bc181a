/* The thread that drives a work queue while no caller does. Each queue has its own, from the first
 * call that does not block, or is refused, until the communicator is destroyed. So a slow
 * completion callback or a user's reduction holds up no other queue, and not the control thread.
 *
 * Each function but plait_progress_thread_join needs the queue's lock. */
#ifndef PLAIT_PROGRESS_PROGRESS_THREAD_H
#define PLAIT_PROGRESS_PROGRESS_THREAD_H

#include "progress/work_queue.h"

plait_status plait_progress_thread_start(plait_work_queue *queue);

/* A caller is going away. If that leaves requests unattended, the thread takes them over: at once
 * if the program has lately relied on it, and otherwise within about a millisecond. */
void plait_progress_thread_hand_over(plait_work_queue *queue);
/* The program relies on the thread for its requests, as it polls them or has given them callbacks.
 */
void plait_progress_thread_expedite(plait_work_queue *queue);

/* Once the queue is closing and has no requests. It may have no thread. */
void plait_progress_thread_join(plait_work_queue *queue);

#endif
