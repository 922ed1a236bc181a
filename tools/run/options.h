/* What plait-run's command line asks for. */
#ifndef PLAIT_RUN_OPTIONS_H
#define PLAIT_RUN_OPTIONS_H

#include <stdbool.h>

typedef struct {
  int size;
  int replacements; /* how many may be started in all */
  bool tag, bind, show_binding, keep_going;
  double grace;   /* seconds between asking the ranks to end and killing them */
  char **command; /* ends with NULL */
} job_options;

#endif
