/* A job: the ranks that plait-run starts and watches until the last has ended. */
#ifndef PLAIT_RUN_JOB_H
#define PLAIT_RUN_JOB_H

#include <stdbool.h>

/* plait-run's own exit statuses, as env and timeout use them. */
enum { EXIT_USAGE = 2, EXIT_CANNOT_START = 125, EXIT_CANNOT_EXECUTE = 126, EXIT_NOT_FOUND = 127 };

typedef struct {
  int size;
  bool tag, bind, keep_going;
  double grace;   /* seconds between asking the ranks to end and killing them */
  char **command; /* ends with NULL */
} job_options;

/* Returns the status that plait-run exits with. */
int job_run(const job_options *options);

#endif
