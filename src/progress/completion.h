/* How a request ends: its status, its entry in the timeline, its callback, and its memory. */
#ifndef PLAIT_PROGRESS_COMPLETION_H
#define PLAIT_PROGRESS_COMPLETION_H

#include "progress/work_queue.h"

/* ---- For workers ---- */

/* Notes for the timeline that the work on a request begins. */
static inline void plait_request_begin(const plait_work_queue *queue, plait_request *request) {
  if (!queue->trace) return;
  request->began = plait_now();
  request->waited_before = (plait_time)queue->waited;
}

/* Ends the request with the status that it has, which is PLAIT_OK unless the worker has set
 * another. Its callback runs here. The request may be gone afterwards. */
void plait_request_complete(plait_work_queue *queue, plait_request *request);
/* Ends it with the sticky error. If there is none, the queue is closing. */
void plait_request_fail(plait_work_queue *queue, plait_request *request);

/* ---- For the program ---- */

/* The status of a request that is done. After a failure, this sets the thread's last error. */
plait_status plait_request_report(plait_work_queue *queue, const plait_request *request);
/* False if it has a callback already. */
bool plait_request_set_callback(plait_request *request, plait_completion_fn fn, void *user);
/* Whether this thread is inside a completion callback, where it must not block. */
bool plait_in_callback(void);
/* If this thread has put the request's callback off until the current one returns, runs it now. */
void plait_request_run_deferred_callback(plait_request *request);
/* For a request from the heap. The last reference frees it. */
void plait_request_unreference(plait_request *request);

#endif
