/* A timeline of calls in the Trace Event format, which Perfetto opens. Every rank appends to one
 * file, which is a whole JSON array between any two writes. */
#ifndef PLAIT_PROGRESS_TRACE_H
#define PLAIT_PROGRESS_TRACE_H

#include <plait/plait.h>

#include "base/clock.h"
#include "base/common.h"

typedef struct plait_trace plait_trace;

typedef struct {
  int32_t track;
  bool overlaps; /* with others on its track */
  plait_time began, ended, waited;
  plait_status status;
} plait_trace_event;

/* Refuses a file that holds anything but a timeline. */
plait_status plait_trace_open(const char *path, int32_t rank, plait_trace **trace);
/* NULL is accepted. */
void plait_trace_close(plait_trace *trace);

/* From any thread. */
int32_t plait_trace_add_track(plait_trace *trace, const char *name);
/* The first word of `description` names the event. */
void plait_trace_record(plait_trace *trace, const plait_trace_event *event,
                        const char *description);
void plait_trace_flush(plait_trace *trace);

#endif
