/* The variables through which ranks learn of their job. Failures end the process. */
#ifndef PLAIT_RUN_ENVIRONMENT_H
#define PLAIT_RUN_ENVIRONMENT_H

/* Sets what all ranks share, in this process, for them to inherit. */
void environment_describe_job(int size);
void environment_describe_rank(int rank);

#endif
