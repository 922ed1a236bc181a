/* One rank's process. */
#ifndef PLAIT_RUN_RANK_H
#define PLAIT_RUN_RANK_H

#include <sys/types.h>

#include "job.h"
#include "relay.h"

typedef struct {
  pid_t pid; /* and its process group */
  /* The writing end of a pipe that carries nothing. Closing it kills the rank's process group, and
   * it reports an error as soon as the rank starts to end. */
  int lifeline;
  relay output[2]; /* closed unless lines are tagged */
  int departure;   /* 1 for the first rank that started to end, and so on; 0 until it does */
  bool ended;
  int status; /* from waitpid */
} rank_process;

/* Before the first rank: lets plait-run hold as many descriptors as it may, three for each rank. */
void rank_make_room(void);
/* A failure ends plait-run, and with it the ranks that have started. */
void rank_start(rank_process *process, int rank, const job_options *options);

#endif
