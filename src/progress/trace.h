/* A timeline of calls in the Trace Event format, which Perfetto opens. Every rank appends to one
 * file, which is a whole JSON array between any two writes. */
#ifndef PLAIT_PROGRESS_TRACE_H
#define PLAIT_PROGRESS_TRACE_H

#include <plait/plait.h>

#include "base/clock.h"
#include "base/common.h"

typedef struct plait_trace plait_trace;

/* The communicator whose calls a track shows. */
typedef struct {
  uint64_t id; /* the same on all its ranks, and on no other communicator */
  int32_t rank, size;
  const int32_t *members; /* their ranks in the job, or NULL if it is the job */
} plait_trace_group;

typedef struct {
  int32_t track;
  bool overlaps; /* with others on its track */
  plait_time began, ended, waited;
  plait_status status;
} plait_trace_event;

/* Refuses a file that holds anything but a timeline. `rank` names the process, unless an earlier
 * communicator has named it in this file. */
plait_status plait_trace_open(const char *path, int32_t rank, plait_trace **trace);
/* NULL is accepted. */
void plait_trace_close(plait_trace *trace);

/* From any thread. */
int32_t plait_trace_add_track(plait_trace *trace, const char *what, plait_trace_group group);
/* The first word of `description` names the event. */
void plait_trace_record(plait_trace *trace, const plait_trace_event *event,
                        const char *description);
void plait_trace_flush(plait_trace *trace);

#endif
