/* What is going to happen, in a binary heap. */
#include <stdlib.h>

#include "simulator/job.h"

static bool is_before(const event *a, const event *b) {
  return a->time != b->time ? a->time < b->time : a->order < b->order;
}

void job_schedule(simulated_job *job, event e) {
  if (job->event_count == job->event_capacity) {
    job->event_capacity = 2 * job->event_capacity + 64;
    event *larger = realloc(job->events, job->event_capacity * sizeof e);
    if (!larger) abort();
    job->events = larger;
  }
  e.order = job->events_made++;
  size_t at = job->event_count++;
  for (; at > 0 && is_before(&e, &job->events[(at - 1) / 2]); at = (at - 1) / 2)
    job->events[at] = job->events[(at - 1) / 2];
  job->events[at] = e;
}

event job_take_event(simulated_job *job) {
  event first = job->events[0], last = job->events[--job->event_count];
  size_t at = 0;
  for (size_t child; (child = 2 * at + 1) < job->event_count; at = child) {
    child +=
        child + 1 < job->event_count && is_before(&job->events[child + 1], &job->events[child]);
    if (!is_before(&job->events[child], &last)) break;
    job->events[at] = job->events[child];
  }
  job->events[at] = last;
  return first;
}

void job_wake(simulated_job *job, int32_t rank, plait_time when) {
  job_schedule(job, (event){.time = when, .kind = EVENT_WAKE, .rank = rank});
}
