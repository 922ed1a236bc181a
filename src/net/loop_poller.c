/* Each watch is one libuv handle. */
#include "net/loop_poller.h"

#include <errno.h>
#include <stdlib.h>

typedef struct {
  plait_watch watch;
  union {
    uv_handle_t any;
    uv_poll_t socket;
    uv_timer_t timer;
  } handle;
  short events;
} loop_watch;

static plait_loop_poller *poller_of(const plait_watch *watch) {
  plait_loop_poller *poller = PLAIT_CONTAINER(watch->poller, plait_loop_poller, poller);
  PLAIT_ASSERT(plait_loop_thread_is_self(&poller->thread));
  return poller;
}

static void run_callback(const plait_watch *watch) {
  plait_loop_thread_record(&poller_of(watch)->thread);
  watch->ready(watch->user);
}

static void on_socket(uv_poll_t *handle, int status, int events);

static void start_polling(loop_watch *self) {
  uv_poll_start(&self->handle.socket, self->events == POLLOUT ? UV_WRITABLE : UV_READABLE,
                on_socket);
}

static void on_socket(uv_poll_t *handle, int status, int events) {
  (void)events;
  loop_watch *self = PLAIT_CONTAINER(handle, loop_watch, handle);
  /* libuv stops the handle of a socket that has an error, but a watch goes on until it is told. */
  if (status < 0) start_polling(self);
  run_callback(&self->watch);
}

static void on_timer(uv_timer_t *handle) {
  run_callback(&PLAIT_CONTAINER(handle, loop_watch, handle)->watch);
}

static plait_watch *open_watch(plait_watch description) {
  plait_loop_poller *poller = poller_of(&description);
  loop_watch *self = calloc(1, sizeof *self);
  if (!self) return NULL;
  int code = description.descriptor < 0
                 ? uv_timer_init(poller->loop, &self->handle.timer)
                 : uv_poll_init(poller->loop, &self->handle.socket, description.descriptor);
  if (code != 0) {
    free(self);
    errno = -code;
    return NULL;
  }
  self->watch = description;
  poller->watch_count++;
  return &self->watch;
}

static void set_events(plait_watch *watch, short events) {
  PLAIT_ASSERT(watch->descriptor >= 0);
  loop_watch *self = PLAIT_CONTAINER(watch, loop_watch, watch);
  if (events == self->events) return;
  self->events = events;
  if (events)
    start_polling(self);
  else
    uv_poll_stop(&self->handle.socket);
}

static void set_time(plait_watch *watch, plait_time time) {
  PLAIT_ASSERT(watch->descriptor < 0);
  uv_timer_t *timer = &PLAIT_CONTAINER(watch, loop_watch, watch)->handle.timer;
  if (time == PLAIT_NEVER) {
    uv_timer_stop(timer);
    return;
  }
  uv_update_time(poller_of(watch)->loop);
  plait_time wait = PLAIT_MAX(time - plait_now(), 0);
  uv_timer_start(timer, on_timer, plait_divide_up((uint64_t)wait, PLAIT_MILLISECOND), 0);
}

static void free_watch(uv_handle_t *handle) { free(PLAIT_CONTAINER(handle, loop_watch, handle)); }

static void close_watch(plait_watch *watch) {
  poller_of(watch)->watch_count--;
  uv_close(&PLAIT_CONTAINER(watch, loop_watch, watch)->handle.any, free_watch);
}

void plait_loop_poller_init(plait_loop_poller *poller, uv_loop_t *loop) {
  *poller =
      (plait_loop_poller){.poller = {open_watch, set_events, set_time, close_watch}, .loop = loop};
}
