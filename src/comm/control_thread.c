/* The loop, its thread, and the tasks that other threads give it. */
#include "comm/control_thread.h"

#include <errno.h>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/thread.h"
#include "os/poll.h"

/* ---- Tasks ---- */

static void run_tasks(uv_async_t *handle) {
  plait_control_thread *self = handle->data;
  plait_mutex_lock(&self->lock);
  plait_task *task = self->first_task;
  self->first_task = NULL;
  plait_mutex_unlock(&self->lock);
  for (plait_task *next; task; task = next) {
    next = task->next;
    task->run(task);
  }
}

/* Waking under the lock keeps the task that stops the loop from closing the handle meanwhile. */
void plait_control_thread_post(plait_control_thread *self, plait_task *task) {
  task->next = NULL;
  plait_mutex_lock(&self->lock);
  *(self->first_task ? &self->last_task->next : &self->first_task) = task;
  self->last_task = task;
  uv_async_send(&self->wake);
  plait_mutex_unlock(&self->lock);
}

typedef struct {
  plait_task task;
  plait_control_thread *thread;
  void (*function)(void *argument);
  void *argument;
  bool done;
} call_task;

static void run_call(plait_task *task) {
  call_task *call = PLAIT_CONTAINER(task, call_task, task);
  plait_control_thread *self = call->thread;
  call->function(call->argument);
  plait_mutex_lock(&self->lock);
  call->done = true;
  pthread_cond_broadcast(&self->call_done);
  plait_mutex_unlock(&self->lock);
}

void plait_control_thread_call(plait_control_thread *self, void (*function)(void *argument),
                               void *argument) {
  if (!self->started) {
    function(argument);
    return;
  }
  PLAIT_ASSERT(!plait_control_thread_is_current(self));
  call_task call = {
      .task.run = run_call, .thread = self, .function = function, .argument = argument};
  plait_control_thread_post(self, &call.task);
  plait_mutex_lock(&self->lock);
  while (!call.done) plait_mutex_wait(&self->lock, &self->call_done);
  plait_mutex_unlock(&self->lock);
}

/* ---- Starting and finishing ---- */

/* libuv aborts if its first loop finds no descriptors for a pipe, so they are tried beforehand.
 * Gives 0 or an errno. */
static int init_loop(uv_loop_t *loop) {
  int tried[6], count = 0;
  while (count < (int)PLAIT_LENGTH(tried) && (tried[count] = plait_os_wakeup_create()) >= 0)
    count++;
  int code = count < (int)PLAIT_LENGTH(tried) ? errno : 0;
  while (count > 0) plait_close(tried[--count]);
  if (code == 0) code = -uv_loop_init(loop);
  /* Some versions leave this one open. It is 0 in a loop that never got so far. */
  if (code != 0 && uv_backend_fd(loop) > 0) plait_close(uv_backend_fd(loop));
  return code;
}

plait_status plait_control_thread_init(plait_control_thread *self) {
  *self = (plait_control_thread){.lock = PLAIT_MUTEX_INITIALIZER,
                                 .call_done = PTHREAD_COND_INITIALIZER};
  int code = init_loop(&self->loop);
  self->has_loop = code == 0;
  if (code == 0) code = -uv_async_init(&self->loop, &self->wake, run_tasks);
  if (code != 0) return plait_fail_system(code, "cannot make an event loop");
  self->has_wake = true;
  self->wake.data = self;
  return PLAIT_OK;
}

static void *run_loop(void *argument) {
  plait_control_thread *self = argument;
  plait_os_name_thread("plait");
  plait_owner_acquire(&self->owner);
  uv_run(&self->loop, UV_RUN_DEFAULT);
  return NULL;
}

plait_status plait_control_thread_start(plait_control_thread *self) {
  int code = plait_thread_create(&self->thread, run_loop, self);
  self->started = code == 0;
  return code == 0 ? PLAIT_OK : plait_fail_system(code, "cannot start the control thread");
}

static void close_wake(void *argument) {
  plait_control_thread *self = argument;
  if (self->has_wake) uv_close((uv_handle_t *)&self->wake, NULL);
}

void plait_control_thread_finish(plait_control_thread *self, void (*close_handles)(void *argument),
                                 void *argument) {
  plait_control_thread_call(self, close_handles, argument);
  plait_control_thread_call(self, close_wake, self);
  if (self->started)
    pthread_join(self->thread, NULL);
  else if (self->has_loop)
    uv_run(&self->loop, UV_RUN_DEFAULT);
  if (self->has_loop) uv_loop_close(&self->loop);
}
