/* A stream of work that stalls on its own: a communicator's collectives, or its sends and receives.
 * One thread at a time drives it: a caller that waits, or else the background thread. */
#ifndef PLAIT_PROGRESS_WORK_QUEUE_H
#define PLAIT_PROGRESS_WORK_QUEUE_H

#include "base/settings.h"
#include "progress/link_table.h"
#include "progress/request.h"
#include "progress/trace.h"

typedef struct plait_lane plait_lane;

/* What the lane's driver does. It ends requests with plait_lane_finish and plait_lane_fail. */
typedef struct {
  void (*admit)(void *work, plait_request *request);
  /* A bounded amount of work. False if there was none to do. */
  bool (*advance)(void *work);
  void (*list_waits)(void *work, plait_waits *waits);
  /* Fails every request. */
  void (*abandon)(void *work);
  /* For the timeline. */
  plait_call_text (*describe)(const plait_request *request);
  bool overlaps; /* several requests run at once */
} plait_work;

/* It outlives its communicator for as long as requests do, but then only `lock`, `message` and
 * `reported` are used. */
struct plait_lane {
  /* With nothing queued, a blocking call claims and leaves the lane by one exchange each. */
  _Atomic uint32_t state;
  _Atomic bool has_mail, closing;
  const plait_work *kind;
  void *work;
  plait_monitor *monitor;
  const plait_settings *settings;
  plait_trace *trace; /* NULL if there is none */
  int32_t track;
  bool ranks_share_cores; /* so a long yield most likely went to a rank's useful work */
  uint32_t generation;    /* of the process that made it */
  _Atomic uint64_t calls, waited;

  /* The driver's. */
  plait_stall stall;   /* `since` is 0 while work moves */
  int32_t crowded;     /* how many more waits will yield at once */
  int32_t slices_lost; /* by the latest yields in a row */
  plait_time no_yield_until;
  int32_t most_waits;
  plait_waits waits;
  plait_awaited *awaited;
  struct pollfd *polled; /* the bell, and then one for each entry of `waits` */

  /* Rung when something changes while the driver sleeps. It is made for the first sleep. */
  plait_waitable bell;
  _Atomic bool asleep;
  struct plait_background *background;

  pthread_mutex_t lock; /* over the rest */
  pthread_cond_t changed;
  plait_requests inbox;
  _Atomic int32_t pending; /* queued requests that are not done */
  _Atomic int32_t waiters; /* callers who would drive it */
  int32_t references;
  char message[PLAIT_ERROR_CAPACITY]; /* the communicator's failure, once a request has ended so */
  _Atomic bool reported;              /* and that has been given to the user */
};

plait_status plait_lane_create(const plait_work *kind, void *work, int32_t most_waits,
                               plait_monitor *monitor, const plait_settings *settings,
                               plait_lane **lane);
/* Aborts what is pending, and waits until no thread is inside. */
void plait_lane_close(plait_lane *lane);
/* After it is closed, and the background thread has let go. NULL is accepted. */
void plait_lane_release(plait_lane *lane);

/* A blocking call. On failure the thread's last error is set. */
plait_status plait_lane_run(plait_lane *lane, plait_request *request);
/* Starts a request from the heap, and takes one of its references, unless the lane is closing. */
plait_status plait_lane_start(plait_lane *lane, plait_request *request);
/* Whether the request is done by the deadline. */
bool plait_lane_await(plait_request *request, plait_time deadline);
/* Gives the user the status of a request that is done, and sets the last error if it failed. */
plait_status plait_lane_outcome(plait_lane *lane, const plait_request *request);
/* False if it has a callback already. */
bool plait_lane_set_callback(plait_request *request, plait_completion_fn fn, void *user);
void plait_lane_drop(plait_request *request);
/* Whether this thread is inside a completion callback, where it must not wait. */
bool plait_lane_in_callback(void);

/* From any thread: the driver should look again. */
void plait_lane_ring(plait_lane *lane);

/* ---- For the work ---- */

static inline void plait_lane_begin(const plait_lane *lane, plait_request *request) {
  if (!lane->trace) return;
  request->began = plait_now();
  request->waited_before = (plait_time)lane->waited;
}
void plait_lane_finish(plait_lane *lane, plait_request *request);
/* With the communicator's failure, or because the lane closes. */
void plait_lane_fail(plait_lane *lane, plait_request *request, uint64_t number);

/* ---- For drivers ---- */

/* Claims a lane that has work and that no caller wants. */
bool plait_lane_claim_unwanted(plait_lane *lane);
/* Gives the lane up. With `hand_on`, what is left goes to the background thread. */
void plait_lane_leave(plait_lane *lane, bool hand_on);
/* Takes in new requests and advances once. False if nothing moved. */
bool plait_lane_turn(plait_lane *lane);

#endif
