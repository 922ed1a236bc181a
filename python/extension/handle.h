/* A plait_comm that is safe to close at any time, to share between threads, and to fork with. Every
 * function here needs the GIL, unless it says otherwise. */
#ifndef PLAIT_PYTHON_HANDLE_H
#define PLAIT_PYTHON_HANDLE_H

#include "call.h"

/* The GIL guards every field. */
typedef struct {
  PyObject base;
  plait_comm *comm;
  bool closed;
  double close_timeout; /* from timeout_parse */
  int users;            /* threads inside the library; after a close, the last one destroys */
  unsigned generation;  /* the fork_generation in which it was made */
  call *abandoned;      /* calls in flight whose Request objects are gone */
  int calls_until_scan; /* new calls to go before `abandoned` is looked through again */
  PyObject *weak_references;
} handle;

/* Counts the forks that led to this process. */
extern unsigned fork_generation;

/* Whether this process is a forked child of the one that made the handle. */
static inline bool handle_is_inherited(const handle *self) {
  return self->generation != fork_generation;
}

/* The time for which a thread has released the GIL to make a call that may sleep. Scopes nest when
 * a signal handler calls plait. */
typedef struct gil_scope {
  const handle *owner; /* the handle that the call uses, or NULL */
  PyThreadState *thread;
  struct gil_scope *outer;
} gil_scope;

/* The first releases the GIL, and the second takes it back. */
void gil_scope_begin(gil_scope *self, const handle *owner);
void gil_scope_end(gil_scope *self);

/* The `interrupted` callback of plait_config, which is called without the GIL. Inside a GIL scope
 * it runs Python's signal handlers. An exception from one stays set, and the call raises it. */
int32_t handle_interrupted(void *user);

/* These return 0, or -1 with an exception set. The first refuses a forked child and a reduction
 * function. The second also refuses a signal handler that interrupted a call on this handle. The
 * third refuses what the first does, and a closed handle. */
int handle_check_may_call_plait(const handle *self);
int handle_check_caller(const handle *self);
int handle_check_open(const handle *self);

/* Between these two the communicator is not destroyed, even if another thread closes the handle.
 * handle_enter makes all the checks above. handle_leave returns `result`. */
int handle_enter(handle *self);
PyObject *handle_leave(handle *self, PyObject *result);

/* Takes ownership of a call that may still be in flight, to free it once it has ended. */
void handle_abandon_call(handle *self, call *pending);
/* Frees those of the abandoned calls that have ended. */
void handle_free_abandoned_calls(handle *self);

plait_status handle_destroy(handle *self);
/* Ignores a failure, and frees the abandoned calls too. */
void handle_destroy_quietly(handle *self);

#endif
