/* The barriers around a timed call. */
#ifndef PLAIT_BENCH_MEETING_H
#define PLAIT_BENCH_MEETING_H

/* With a file, which only ranks of one machine can share, the barriers are the benchmark's own and
 * so the same for every library. With NULL they are the library's. */
void meeting_open(const char *file, int rank, int size);
/* Lets the ranks go as nearly together as it can. */
void meet_to_start(void);
/* Keeps ranks that have finished from taking processor time from those that have not. */
void meet_to_finish(void);

#endif
