/* The lines that tell of one communicator's ranks. */
#ifndef PLAIT_TOOLS_STATUS_LINES_H
#define PLAIT_TOOLS_STATUS_LINES_H

#include <stdio.h>

#include "diagnosis.h"

/* Ranks in the same state share a line, and the lines are few, unless `all` gives each its own. */
void print_lines(FILE *out, const job_view *job, const comm_view *comm, bool all);

/* As "rank 3 (node-b, pid 8812)". */
void print_rank_name(FILE *out, const job_view *job, const comm_view *comm, int32_t rank);
/* As "0-3, 8", for ascending numbers. A long list is cut short. */
void print_ranges(FILE *out, const int32_t *numbers, size_t count);
/* As "node-a" or "3 hosts". `ranks` may be NULL for the first `count`. */
void print_hosts(FILE *out, const comm_view *comm, const int32_t *ranks, size_t count);

#endif
