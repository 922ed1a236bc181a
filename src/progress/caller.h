/* What the program's own threads do with a work queue. A caller that waits drives the queue itself,
 * so a blocking call involves no other thread. */
#ifndef PLAIT_PROGRESS_CALLER_H
#define PLAIT_PROGRESS_CALLER_H

#include "progress/completion.h"

/* A blocking call. After a failure the thread's last error is set. */
plait_status plait_caller_run_blocking(plait_work_queue *queue, plait_request *request);

/* Starts a request from the heap, and takes one of its references, unless this fails. The request's
 * first messages leave on this thread if the queue has no driver. */
plait_status plait_caller_start(plait_work_queue *queue, plait_request *request);
/* The same for the control thread, which must not drive. */
plait_status plait_caller_submit_without_driving(plait_work_queue *queue, plait_request *request);

/* Whether the request is done by the deadline. */
bool plait_caller_wait_until(plait_request *request, plait_time deadline);
/* For plait_wait, after which the program has no more use for the request. It was not done. */
void plait_caller_wait(plait_request *request);
/* The program wants to learn of the request's end, without waiting for it. */
void plait_caller_mark_watched(plait_request *request);

/* Asks plait_config.interrupted. True if the program was, which fails the communicator. */
bool plait_caller_check_interrupt(const plait_work_queue *queue);

/* Aborts what is pending, and waits until no other thread is inside the queue. */
void plait_caller_close(plait_work_queue *queue);

#endif
