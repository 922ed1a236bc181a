/* The environment variables that describe the job to its ranks. A failure here ends plait-run. */
#ifndef PLAIT_RUN_ENVIRONMENT_H
#define PLAIT_RUN_ENVIRONMENT_H

/* Both set variables in this process, for the ranks that are started afterwards to inherit. */
void environment_describe_job(int size);
void environment_describe_rank(int rank);

#endif
