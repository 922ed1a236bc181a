/* A job: the ranks that plait-run starts and watches until the last has ended. */
#ifndef PLAIT_RUN_JOB_H
#define PLAIT_RUN_JOB_H

#include "options.h"

/* Returns the status that plait-run exits with. */
int job_run(const job_options *options);

#endif
