/* One rank's process. */
#ifndef PLAIT_RUN_RANK_H
#define PLAIT_RUN_RANK_H

#include <sys/types.h>

#include "options.h"
#include "output.h"

typedef struct {
  pid_t pid; /* and its process group */
  /* The writing end of a pipe that carries nothing. Closing it kills the rank's process group. It
   * also reports an error as soon as the rank starts to exit. -1 once a child holds it. */
  int liveness_pipe;
  output_stream output[2]; /* closed unless lines are tagged */
  int exit_order; /* 1 for the first rank that started to exit, and so on; 0 while it runs */
  bool ended;
  int status; /* from waitpid */
  /* Until a replacement is known to be admitted: its listener, which is otherwise -1, and the
   * status of the rank that it replaces. */
  int admission, replaced_status;
} rank_process;

/* Call it before the first rank starts. plait-run holds up to three descriptors for each rank, so
 * this raises its limit as far as allowed. */
void rank_raise_descriptor_limit(const job_options *options);
/* Before each rank starts. If plait-run is near its limit on descriptors, this leaves the liveness
 * pipes that it has to a child, which only holds them open until plait-run ends. */
void rank_make_room(rank_process *ranks, int started);
/* A failure ends plait-run, and with it the ranks that have started. */
void rank_start(rank_process *process, int rank, const job_options *options);

#endif
