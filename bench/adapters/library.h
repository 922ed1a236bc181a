/* What the timing loop needs of a library, and the adapters that provide it. */
#ifndef PLAIT_BENCH_LIBRARY_H
#define PLAIT_BENCH_LIBRARY_H

#include "loop/call.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A call that is ready to be made any number of times. Several can exist at once. */
typedef struct {
  const char *algorithm; /* NULL if the library can't make the call */
  void (*run)(void *state);
  void (*release)(void *state); /* collective; may be NULL */
  void *state;
} bench_prepared;

typedef struct bench_library bench_library;

/* A function that fails says why and ends the program. */
struct bench_library {
  void (*open)(bench_library *self, int *rank, int *size);
  void (*close)(bench_library *self);
  const char *(*describe)(bench_library *self);
  /* Collective. Does, untimed, what a program would do once for many calls. Choices count up from
   * 0, one for each algorithm that the library offers. `call` must outlive the result. */
  bench_prepared (*prepare)(bench_library *self, const bench_call *call, int choice);
  void (*barrier)(bench_library *self);
  /* Over all ranks, in place. */
  void (*maximum)(bench_library *self, double *values, size_t count);
  /* Collective: memory that the ranks of a host share. Both are NULL if the library has none. */
  void *(*allocate_shared)(bench_library *self, size_t bytes);
  void (*free_shared)(bench_library *self, void *memory);
  /* NULL unless the library moves bytes only while it is being called. */
  void (*progress)(void);
  /* An in-place reduce-scatter leaves its result at the start of the input. */
  bool scatters_to_front;
  void *state; /* the adapter's own, which `close` frees */
};

/* `path` names a libplait.so to load, or is NULL for the plait that the program is linked with. */
bench_library adapter_for_plait(const char *path);
bench_library adapter_for_mpi(void);
/* With the functions that PyTorch calls, and optionally with gloo's older classes too. */
bench_library adapter_for_gloo(bool all_algorithms);

#ifdef __cplusplus
}
#endif

#endif
