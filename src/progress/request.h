/* A call on its way through a work queue. This is the part that all calls have: it is the first
 * member of plait_coll_request and of plait_p2p_request. A blocking call keeps its request on the
 * stack. */
#ifndef PLAIT_PROGRESS_REQUEST_H
#define PLAIT_PROGRESS_REQUEST_H

#include <plait/plait.h>
#include <stdatomic.h>
#include <string.h>

#include "base/clock.h"
#include "base/common.h"

/* How much the program depends on a request's end. It only ever rises. */
typedef enum {
  PLAIT_NOT_AWAITED,
  PLAIT_WATCHED, /* it has been tested, waited for with a limit, given a callback or released */
  PLAIT_AWAITED  /* a thread is blocked until it ends */
} plait_interest;

struct plait_request {
  _Atomic int32_t references;       /* the user's and the queue's; 0 on the stack */
  bool internal;                    /* it is no call of the user's */
  bool caller_only;                 /* its caller is running it, and no other thread uses it */
  _Atomic uint8_t completion_flags; /* its end and its callback, which may come in either order */
  _Atomic bool done;                /* the callback has run too, and `status` is set */
  _Atomic uint8_t interest;         /* a plait_interest */
  plait_status status;
  const char *message;
  plait_time timeout;              /* its own, or 0 for the communicator's */
  void *owned;                     /* memory that is freed with the request, or NULL */
  plait_time began, waited_before; /* for the timeline */
  plait_completion_fn callback;
  void *callback_user;
  /* A request from the heap holds a reference to it, but one that succeeded at its start has none.
   */
  struct plait_work_queue *queue;
  uint32_t generation; /* of the process that made it */
  plait_request *next; /* in a plait_request_fifo */
};

/* The members from `callback` on are written before they are read. */
static inline void plait_request_init(plait_request *request, int32_t references) {
  memset(request, 0, offsetof(plait_request, callback));
  atomic_init(&request->references, references);
}

/* It starts zeroed. */
typedef struct {
  plait_request *first, *last;
} plait_request_fifo;

static inline void plait_request_fifo_push(plait_request_fifo *fifo, plait_request *request) {
  request->next = NULL;
  *(fifo->first ? &fifo->last->next : &fifo->first) = request;
  fifo->last = request;
}

/* NULL if it is empty. */
static inline plait_request *plait_request_fifo_pop(plait_request_fifo *fifo) {
  plait_request *request = fifo->first;
  if (request) fifo->first = request->next;
  return request;
}

#endif
