/* The control thread of a context, with its libuv loop. It dials and accepts connections, and keeps
 * the control channel. If MPI is the transport, it also makes progress in MPI. It runs no call and
 * none of the user's code, so it is always ready to notice a failure. */
#ifndef PLAIT_COMM_CONTROL_THREAD_H
#define PLAIT_COMM_CONTROL_THREAD_H

#include <plait/plait.h>
#include <uv.h>

#include "base/mutex.h"

/* Something for the thread to do. */
typedef struct plait_task {
  struct plait_task *next;
  void (*run)(struct plait_task *task);
} plait_task;

typedef struct {
  uv_loop_t loop; /* the thread's, once it has been started */
  uv_async_t wake;
  bool has_loop, has_wake, started;
  pthread_t thread;
  plait_owner owner;

  plait_mutex lock; /* guards the rest */
  plait_task *first_task, *last_task;
  pthread_cond_t call_done;
} plait_control_thread;

/* Makes the loop. It must not be moved afterwards, and is finished also after a failure. */
plait_status plait_control_thread_init(plait_control_thread *self);
plait_status plait_control_thread_start(plait_control_thread *self);
/* Calls `close_handles`, which closes all that others have on the loop, and waits for the loop's
 * end. */
void plait_control_thread_finish(plait_control_thread *self, void (*close_handles)(void *argument),
                                 void *argument);

/* For assertions. Until the thread is started, its creator stands in for it. */
static inline bool plait_control_thread_is_current(const plait_control_thread *self) {
  return plait_owner_is_self(&self->owner) || !self->started;
}

/* From any thread. Tasks run in the order of posting. */
void plait_control_thread_post(plait_control_thread *self, plait_task *task);
/* Runs `function` on the thread, or here if that has not been started, and waits for it. */
void plait_control_thread_call(plait_control_thread *self, void (*function)(void *argument),
                               void *argument);

#endif
