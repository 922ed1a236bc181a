/* A list of watches, and one call of poll over it. A closed watch stays in the list until the next
 * sleep, so that a callback can close any watch while the list is being walked. */
#include "net/blocking_poller.h"

#include <stdlib.h>

#include "base/assert.h"

typedef struct plait_blocking_watch {
  plait_watch watch;
  LIST_ENTRY(plait_blocking_watch) list;
  short events;
  plait_time time;
  bool is_ready, is_closed;
} blocking_watch;

static plait_blocking_poller *poller_of(const plait_watch *watch) {
  return PLAIT_CONTAINER(watch->poller, plait_blocking_poller, poller);
}

static plait_watch *open_watch(plait_watch description) {
  plait_blocking_poller *poller = poller_of(&description);
  if (poller->watch_count == poller->capacity) {
    size_t capacity = 2 * poller->capacity + 16;
    struct pollfd *sockets = realloc(poller->sockets, capacity * sizeof *sockets);
    if (!sockets) return NULL;
    poller->sockets = sockets;
    poller->capacity = capacity;
  }
  blocking_watch *self = malloc(sizeof *self);
  if (!self) return NULL;
  *self = (blocking_watch){.watch = description, .time = PLAIT_NEVER};
  LIST_INSERT_HEAD(&poller->watches, self, list);
  poller->watch_count++;
  return &self->watch;
}

static void set_events(plait_watch *watch, short events) {
  blocking_watch *self = PLAIT_CONTAINER(watch, blocking_watch, watch);
  PLAIT_ASSERT(watch->descriptor >= 0 && !self->is_closed);
  if (events != self->events) self->is_ready = false;
  self->events = events;
}

static void set_time(plait_watch *watch, plait_time time) {
  blocking_watch *self = PLAIT_CONTAINER(watch, blocking_watch, watch);
  PLAIT_ASSERT(watch->descriptor < 0 && !self->is_closed);
  self->time = time;
}

static void close_watch(plait_watch *watch) {
  blocking_watch *self = PLAIT_CONTAINER(watch, blocking_watch, watch);
  PLAIT_ASSERT(!self->is_closed);
  self->is_closed = true;
  poller_of(watch)->watch_count--;
}

void plait_blocking_poller_init(plait_blocking_poller *poller) {
  *poller = (plait_blocking_poller){.poller = {open_watch, set_events, set_time, close_watch}};
}

static void free_closed_watches(plait_blocking_poller *poller) {
  for (blocking_watch *self = LIST_FIRST(&poller->watches), *next; self; self = next) {
    next = LIST_NEXT(self, list);
    if (!self->is_closed) continue;
    LIST_REMOVE(self, list);
    free(self);
  }
}

plait_status plait_blocking_poller_run_once(plait_blocking_poller *poller,
                                            const plait_deadline *deadline, plait_time until) {
  free_closed_watches(poller);
  blocking_watch *self;
  size_t count = 0;
  LIST_FOREACH(self, &poller->watches, list) {
    until = PLAIT_MIN(until, self->time);
    if (self->events)
      poller->sockets[count++] = (struct pollfd){self->watch.descriptor, self->events, 0};
  }
  plait_status status = plait_deadline_poll(deadline, poller->sockets, count, until);
  if (status != PLAIT_OK) return status;

  count = 0;
  LIST_FOREACH(self, &poller->watches, list) {
    self->is_ready = self->events && poller->sockets[count++].revents;
  }
  plait_time now = plait_now();
  LIST_FOREACH(self, &poller->watches, list) {
    if (self->is_closed || (!self->is_ready && self->time > now)) continue;
    self->time = PLAIT_NEVER;
    self->watch.ready(self->watch.user);
  }
  return PLAIT_OK;
}

void plait_blocking_poller_free(plait_blocking_poller *poller) {
  PLAIT_ASSERT(poller->watch_count == 0);
  free_closed_watches(poller);
  free(poller->sockets);
}
