/* The control thread, with its libuv loop. It dials and accepts connections, and keeps the control
 * channels. If MPI is the transport, it also makes progress in MPI. It runs no call and none of the
 * user's code, so it is always ready to notice a failure.
 *
 * A loop takes four descriptors, and a framework may create a context for each of hundreds of
 * groups. So the contexts of a process share one thread. */
#ifndef PLAIT_COMM_CONTROL_THREAD_H
#define PLAIT_COMM_CONTROL_THREAD_H

#include <plait/plait.h>
#include <stdbool.h>
#include <uv.h>

typedef struct plait_control_thread plait_control_thread;

/* Something for the thread to do. */
typedef struct plait_task {
  struct plait_task *next;
  void (*run)(struct plait_task *task);
} plait_task;

/* Gives a reference to the process's running thread. A user that may block it, as MPI may, asks for
 * an `exclusive` one instead. */
plait_status plait_control_thread_acquire(bool exclusive, plait_control_thread **thread);
/* Has the thread call `close_handles`, which closes all that this user has on the loop. Waits until
 * libuv has let go of those, and drops the reference. A thread that the caller has paused resumes
 * once the handles are closed. NULL is accepted. */
void plait_control_thread_release(plait_control_thread *self, void (*close_handles)(void *argument),
                                  void *argument);

/* Between these two the thread waits, and the caller stands in for it. */
void plait_control_thread_pause(plait_control_thread *self);
void plait_control_thread_resume(plait_control_thread *self);

/* Whether the caller is the thread, or stands in for it. Only then may it use the loop. */
bool plait_control_thread_is_current(const plait_control_thread *self);
uv_loop_t *plait_control_thread_loop(plait_control_thread *self);

/* From any thread. Tasks run in the order of posting. */
void plait_control_thread_post(plait_control_thread *self, plait_task *task);
/* Runs `function` on the thread, or here if the caller stands in for that, and waits for it. */
void plait_control_thread_call(plait_control_thread *self, void (*function)(void *argument),
                               void *argument);

#endif
