/* A call on its way through a lane. A blocking call keeps its request on the stack. */
#ifndef PLAIT_PROGRESS_REQUEST_H
#define PLAIT_PROGRESS_REQUEST_H

#include <stdatomic.h>

#include "base/clock.h"
#include "coll/call.h"

enum { PLAIT_ANY_RANK = -1 };

/* A send or a receive. Its tensor is `views[0]`. */
typedef struct {
  bool sends;
  int32_t peer, tag;
  int32_t *sender; /* where a receive from any rank says who sent */
  uint64_t id;     /* of its offer */
  uint64_t done;   /* elements */
} plait_postal_call;

struct plait_request {
  plait_request *next;
  struct plait_lane *lane;
  _Atomic int32_t references; /* the user's and the lane's; 0 on the stack */
  bool internal;              /* it is no call of the user's */
  bool direct;                /* its caller runs it, and no other thread knows of it */
  bool ended, has_callback;   /* under the lane's lock */
  _Atomic bool done;          /* the callback has run too, and `status` is set */
  plait_status status;
  const char *message;
  plait_completion_fn callback;
  void *callback_user;
  plait_time began, waited_before; /* for the timeline */
  void *arrays;                    /* owned: whatever `call` needs beyond `views` */
  union {
    plait_call call;
    plait_postal_call postal;
  };
  plait_view views[2];
};

static inline void plait_request_init(plait_request *request, int32_t references) {
  memset(request, 0, offsetof(plait_request, call));
  atomic_init(&request->references, references);
}

/* A queue. It starts zeroed. */
typedef struct {
  plait_request *first, *last;
} plait_requests;

static inline void plait_requests_push(plait_requests *queue, plait_request *request) {
  request->next = NULL;
  if (queue->last)
    queue->last->next = request;
  else
    queue->first = request;
  queue->last = request;
}

/* Takes the request behind `previous`, or the first for NULL. Gives NULL if there is none. */
static inline plait_request *plait_requests_take(plait_requests *queue, plait_request *previous) {
  plait_request **place = previous ? &previous->next : &queue->first, *request = *place;
  if (!request) return NULL;
  *place = request->next;
  if (queue->last == request) queue->last = previous;
  return request;
}

#endif
