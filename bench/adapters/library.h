/* What the timing loop needs of a library. Each benchmark program links one adapter. */
#ifndef PLAIT_BENCH_LIBRARY_H
#define PLAIT_BENCH_LIBRARY_H

#include "loop/call.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A function that fails says why and ends the program. */
typedef struct {
  void (*open)(int *rank, int *size);
  void (*close)(void);
  const char *(*describe)(void);
  /* Does, untimed, what a program would do once for many calls. Choices count up from 0, and each
   * gives the name of an algorithm, until NULL says that there are no more. */
  const char *(*prepare)(const bench_call *call, int choice);
  void (*run)(const bench_call *call);
  void (*barrier)(void);
  /* Over all ranks, in place. */
  void (*maximum)(double *values, size_t count);
  /* Collective: memory that the ranks of a host share. Both are NULL if the library has none. */
  void *(*allocate_shared)(size_t bytes);
  void (*free_shared)(void *memory);
  /* NULL unless the library moves bytes only while it is being called. */
  void (*progress)(void);
  /* An in-place reduce-scatter leaves its result at the start of the input. */
  bool scatters_to_front;
} bench_library;

extern const bench_library library;

#ifdef __cplusplus
}
#endif

#endif
