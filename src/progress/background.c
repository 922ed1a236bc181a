/* The background thread's turns at a lane, and the libuv handles that it sleeps on between them. */
#include "progress/background.h"

#include <stdlib.h>

#include "progress/waiting.h"

/* Other lanes and the control plane share the thread. */
#define LONGEST_VISIT PLAIT_MILLISECOND
/* The core may be the one that the caller computes on, so there is little spinning and no yielding:
 * a thread that yields loses its turn, while one that sleeps is woken at once. */
#define SPIN (20 * PLAIT_MICROSECOND)
#define SHORTEST_NAP (125 * PLAIT_MICROSECOND)

typedef struct watcher {
  uv_poll_t handle;
  struct watcher *next;
} watcher;

struct plait_background {
  plait_lane *lane;
  uv_async_t wake;
  uv_timer_t timer;
  watcher *watchers;
  int32_t open_handles;
};

static void visit(plait_background *self);

static void on_wake(uv_async_t *handle) { visit(handle->data); }
static void on_timer(uv_timer_t *handle) { visit(handle->data); }

/* The timer makes one visit of all the descriptors that are ready. One that stays watched from an
 * earlier sleep costs a needless visit, once. */
static void on_ready(uv_poll_t *handle, int status, int events) {
  (void)status, (void)events;
  uv_poll_stop(handle);
  plait_background *self = handle->data;
  uv_timer_start(&self->timer, on_timer, 0, 0);
}

static plait_status watch(plait_background *self, plait_waitable *waitable, short events) {
  watcher *w = waitable->watcher;
  if (!w) {
    w = malloc(sizeof *w);
    if (!w) return plait_fail_memory("watching a link");
    int code = uv_poll_init(self->wake.loop, &w->handle, waitable->descriptor);
    if (code != 0) {
      free(w);
      return plait_fail_system(-code, "cannot watch a link");
    }
    w->handle.data = self;
    w->next = self->watchers;
    self->watchers = waitable->watcher = w;
  }
  uv_poll_start(&w->handle,
                (events & POLLIN ? UV_READABLE : 0) | (events & POLLOUT ? UV_WRITABLE : 0),
                on_ready);
  return PLAIT_OK;
}

static bool park(plait_background *self, plait_time now) {
  plait_lane *lane = self->lane;
  plait_time until = 0;
  if (!plait_waiting_prepare(lane, now, &until)) return false;
  plait_status status = watch(self, &lane->bell, POLLIN);
  for (int32_t i = 0; i < lane->waits.count && status == PLAIT_OK; i++)
    if (lane->polled[i + 1].fd >= 0)
      status = watch(self, &lane->waits.entries[i].link->waitable, lane->polled[i + 1].events);
  if (status != PLAIT_OK) {
    plait_waiting_give_up(lane, status);
    return false;
  }
  uv_update_time(self->wake.loop);
  /* Timers count milliseconds, so the short naps of a link without a descriptor become none. */
  plait_time span = until - now < SHORTEST_NAP ? 0 : until - now;
  uv_timer_start(&self->timer, on_timer, plait_divide_up(span, PLAIT_MILLISECOND), 0);
  return true;
}

static void visit(plait_background *self) {
  plait_lane *lane = self->lane;
  uv_timer_stop(&self->timer);
  if (!plait_lane_claim_unwanted(lane)) return;
  plait_time began = plait_now(), moved = began;
  bool parked = false;
  for (plait_time now = began; now - began < LONGEST_VISIT && !parked;) {
    bool moves = plait_lane_turn(lane);
    if (lane->waiters > 0 || lane->pending == 0) break;
    now = plait_now();
    if (moves)
      moved = now;
    else if (now - moved >= SPIN)
      parked = park(self, now);
  }
  plait_lane_leave(lane, !parked);
}

void plait_background_wake(plait_background *background) { uv_async_send(&background->wake); }

plait_status plait_background_attach(uv_loop_t *loop, plait_lane *lane) {
  plait_background *self = calloc(1, sizeof *self);
  if (!self) return plait_fail_memory("a lane");
  int code = uv_async_init(loop, &self->wake, on_wake);
  if (code != 0) {
    free(self);
    return plait_fail_system(-code, "cannot make a wake-up handle");
  }
  uv_timer_init(loop, &self->timer);
  self->wake.data = self->timer.data = self;
  self->lane = lane;
  self->open_handles = 2;
  lane->background = self;
  return PLAIT_OK;
}

static void on_handle_closed(uv_handle_t *handle) {
  plait_background *self = handle->data;
  if (--self->open_handles == 0) free(self);
}

static void on_watcher_closed(uv_handle_t *handle) {
  free(PLAIT_CONTAINER(handle, watcher, handle));
}

void plait_background_detach(plait_lane *lane) {
  plait_background *self = lane ? lane->background : NULL;
  if (!self) return;
  for (watcher *w = self->watchers; w; w = w->next)
    uv_close((uv_handle_t *)&w->handle, on_watcher_closed);
  uv_close((uv_handle_t *)&self->wake, on_handle_closed);
  uv_close((uv_handle_t *)&self->timer, on_handle_closed);
  lane->background = NULL;
}
