/* For --tag: forwards a rank's standard output or error to plait-run's own, in whole lines that
 * start with the rank's number. */
#ifndef PLAIT_RUN_OUTPUT_H
#define PLAIT_RUN_OUTPUT_H

#include <stddef.h>

typedef struct {
  int from; /* a pipe, or -1 when closed */
  int to;
  int rank;
  char *pending; /* a line that has not ended yet */
  size_t length;
} output_stream;

/* Forwards what the pipe holds now. Closes the stream if the rank has closed the pipe, or if the
 * lines cannot be written. */
void output_forward(output_stream *stream);
/* Forwards an unfinished last line before it closes. */
void output_close(output_stream *stream);

#endif
