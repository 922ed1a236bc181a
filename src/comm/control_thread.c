/* The loop, its thread, and the tasks that other threads give it. */
#include "comm/control_thread.h"

#include <errno.h>
#include <stdlib.h>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/mutex.h"
#include "base/thread.h"
#include "os/poll.h"
#include "os/thread.h"

struct plait_control_thread {
  uv_loop_t loop;
  uv_async_t wake;
  pthread_t thread;
  int32_t references; /* under plait_forks_hold */

  plait_mutex lock; /* guards the rest, and the `done` of tasks */
  pthread_cond_t changed;
  plait_task *first_task, *last_task;
  bool is_paused;
};

/* Under plait_forks_hold. A forked child has no thread, which the generation tells. */
static plait_control_thread *shared;
static uint32_t generation_of_shared;

/* The control thread that this thread is, or stands in for. */
static _Thread_local const plait_control_thread *current;

bool plait_control_thread_is_current(const plait_control_thread *self) { return current == self; }

uv_loop_t *plait_control_thread_loop(plait_control_thread *self) {
  PLAIT_ASSERT(current == self);
  return &self->loop;
}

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

/* A task that its poster waits for. It lies on the poster's stack. */
typedef struct {
  plait_task task;
  plait_control_thread *thread;
  void (*function)(void *argument);
  void *argument;
  bool done;
  uv_timer_t marker; /* for run_closing */
} call_task;

static void post_and_wait(call_task *call) {
  plait_control_thread *self = call->thread;
  PLAIT_ASSERT(current != self);
  plait_control_thread_post(self, &call->task);
  plait_mutex_lock(&self->lock);
  while (!call->done) plait_mutex_wait(&self->lock, &self->changed);
  plait_mutex_unlock(&self->lock);
}

static void mark_done(plait_task *task) {
  call_task *call = PLAIT_CONTAINER(task, call_task, task);
  plait_control_thread *self = call->thread;
  plait_mutex_lock(&self->lock);
  call->done = true;
  pthread_cond_broadcast(&self->changed);
  plait_mutex_unlock(&self->lock);
}

static void run_call(plait_task *task) {
  call_task *call = PLAIT_CONTAINER(task, call_task, task);
  call->function(call->argument);
  mark_done(task);
}

void plait_control_thread_call(plait_control_thread *self, void (*function)(void *argument),
                               void *argument) {
  if (current == self)
    function(argument);
  else
    post_and_wait(&(call_task){
        .task.run = run_call, .thread = self, .function = function, .argument = argument});
}

/* ---- Pausing ---- */

static void run_pause(plait_task *task) {
  plait_control_thread *self = PLAIT_CONTAINER(task, call_task, task)->thread;
  plait_mutex_lock(&self->lock);
  self->is_paused = PLAIT_CONTAINER(task, call_task, task)->done = true;
  pthread_cond_broadcast(&self->changed);
  while (self->is_paused) plait_mutex_wait(&self->lock, &self->changed);
  plait_mutex_unlock(&self->lock);
}

void plait_control_thread_pause(plait_control_thread *self) {
  post_and_wait(&(call_task){.task.run = run_pause, .thread = self});
  current = self;
}

void plait_control_thread_resume(plait_control_thread *self) {
  PLAIT_ASSERT(current == self);
  current = NULL;
  plait_mutex_lock(&self->lock);
  self->is_paused = false;
  pthread_cond_broadcast(&self->changed);
  plait_mutex_unlock(&self->lock);
}

/* ---- Starting ---- */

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

static void *run_loop(void *argument) {
  plait_control_thread *self = argument;
  plait_os_name_thread("plait");
  current = self;
  uv_run(&self->loop, UV_RUN_DEFAULT);
  return NULL;
}

static plait_status start(plait_control_thread *self) {
  int code = init_loop(&self->loop);
  if (code != 0) return plait_fail_system(code, "cannot make an event loop");
  plait_status status = PLAIT_OK;
  self->wake.data = self;
  if ((code = -uv_async_init(&self->loop, &self->wake, run_tasks)) != 0) {
    status = plait_fail_system(code, "cannot make an event loop");
  } else if ((code = plait_thread_create(&self->thread, run_loop, self)) != 0) {
    status = plait_fail_system(code, "cannot start the control thread");
    uv_close((uv_handle_t *)&self->wake, NULL);
    uv_run(&self->loop, UV_RUN_DEFAULT);
  }
  if (status != PLAIT_OK) uv_loop_close(&self->loop);
  return status;
}

/* Two threads that find none at once start one each, which does no harm. */
plait_status plait_control_thread_acquire(bool exclusive, plait_control_thread **thread) {
  plait_forks_hold();
  *thread = !exclusive && generation_of_shared == plait_fork_generation() ? shared : NULL;
  if (*thread) (*thread)->references++;
  plait_forks_release();
  if (*thread) return PLAIT_OK;

  plait_control_thread *self = malloc(sizeof *self);
  if (!self) return plait_fail_memory("the control thread");
  *self = (plait_control_thread){
      .references = 1, .lock = PLAIT_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
  plait_status status = start(self);
  if (status != PLAIT_OK) {
    free(self);
    return status;
  }
  *thread = self;
  if (exclusive) return PLAIT_OK;
  plait_forks_hold();
  shared = self;
  generation_of_shared = plait_fork_generation();
  plait_forks_release();
  return PLAIT_OK;
}

/* ---- Finishing ---- */

/* libuv finishes all the handles that were closed in a turn of the loop together, at its end. A
 * task that is posted then runs after them. */
static void on_marker_closed(uv_handle_t *marker) {
  call_task *call = PLAIT_CONTAINER(marker, call_task, marker);
  call->task.run = mark_done;
  plait_control_thread_post(call->thread, &call->task);
}

static void run_closing(plait_task *task) {
  call_task *call = PLAIT_CONTAINER(task, call_task, task);
  if (call->function) call->function(call->argument);
  uv_timer_init(&call->thread->loop, &call->marker);
  uv_close((uv_handle_t *)&call->marker, on_marker_closed);
}

static void close_wake(void *argument) {
  uv_close((uv_handle_t *)&((plait_control_thread *)argument)->wake, NULL);
}

void plait_control_thread_release(plait_control_thread *self, void (*close_handles)(void *argument),
                                  void *argument) {
  if (!self) return;
  if (current == self) {
    close_handles(argument);
    close_handles = NULL;
    plait_control_thread_resume(self);
  }
  post_and_wait(&(call_task){
      .task.run = run_closing, .thread = self, .function = close_handles, .argument = argument});
  plait_forks_hold();
  bool is_last = --self->references == 0;
  if (is_last && shared == self) shared = NULL;
  plait_forks_release();
  if (!is_last) return;
  plait_control_thread_call(self, close_wake, self);
  pthread_join(self->thread, NULL);
  uv_loop_close(&self->loop);
  free(self);
}
