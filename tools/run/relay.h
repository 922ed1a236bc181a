/* Copies one stream of a rank to one of plait-run's, in whole lines that start with the rank. */
#ifndef PLAIT_RUN_RELAY_H
#define PLAIT_RUN_RELAY_H

#include <stddef.h>

typedef struct {
  int from; /* a pipe, or -1 when closed */
  int to;
  int rank;
  char *pending; /* a line that has not ended yet */
  size_t length;
} relay;

/* Passes on what the pipe holds now, and closes the relay if either side has gone. */
void relay_pump(relay *stream);
/* Passes on an unfinished last line, too. */
void relay_close(relay *stream);

#endif
