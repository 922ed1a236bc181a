/* What is going to happen, in a binary heap. */
#include <stdlib.h>

#include "simulator/world.h"

static bool is_before(const event *a, const event *b) {
  return a->time != b->time ? a->time < b->time : a->order < b->order;
}

void world_schedule(world *w, event e) {
  if (w->event_count == w->event_capacity) {
    w->event_capacity = 2 * w->event_capacity + 64;
    event *larger = realloc(w->events, w->event_capacity * sizeof e);
    if (!larger) abort();
    w->events = larger;
  }
  e.order = w->events_made++;
  size_t at = w->event_count++;
  for (; at > 0 && is_before(&e, &w->events[(at - 1) / 2]); at = (at - 1) / 2)
    w->events[at] = w->events[(at - 1) / 2];
  w->events[at] = e;
}

event world_take_event(world *w) {
  event first = w->events[0], last = w->events[--w->event_count];
  size_t at = 0;
  for (size_t child; (child = 2 * at + 1) < w->event_count; at = child) {
    child += child + 1 < w->event_count && is_before(&w->events[child + 1], &w->events[child]);
    if (!is_before(&w->events[child], &last)) break;
    w->events[at] = w->events[child];
  }
  w->events[at] = last;
  return first;
}

void world_wake(world *w, int32_t rank, plait_time when) {
  world_schedule(w, (event){.time = when, .kind = EVENT_WAKE, .rank = rank});
}
