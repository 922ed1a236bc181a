/* Decides who may use a communicator, and when it is destroyed. */
#include "handle.h"

#include "errors.h"
#include "timeout.h"

/* A long list of abandoned calls is scanned rarely, so that each new call pays for only this many.
 */
enum { SCANNED_FOR_EACH_CALL = 16 };

unsigned fork_generation;

static _Thread_local gil_scope *current_scope;

void gil_scope_begin(gil_scope *self, const handle *owner) {
  *self = (gil_scope){owner, PyEval_SaveThread(), current_scope};
  current_scope = self;
}

void gil_scope_end(gil_scope *self) {
  current_scope = self->outer;
  PyEval_RestoreThread(self->thread);
}

int32_t handle_interrupted(void *Py_UNUSED(user)) {
  if (!current_scope) return 0;
  PyGILState_STATE state = PyGILState_Ensure();
  int32_t raised = PyErr_Occurred() || PyErr_CheckSignals() < 0;
  PyGILState_Release(state);
  return raised;
}

static int refuse(const char *message) {
  raise_status(PLAIT_ERR_ARGUMENT, message);
  return -1;
}

int handle_check_may_call_plait(const handle *self) {
  if (handle_is_inherited(self))
    return refuse("this communicator belongs to the parent process; a forked child cannot use it");
  if (reduction_is_running()) return refuse("a reduction function must not call plait");
  return 0;
}

int handle_check_caller(const handle *self) {
  if (current_scope && current_scope->owner == self)
    return refuse("a signal handler can only abort or close the communicator that it interrupted");
  return handle_check_may_call_plait(self);
}

int handle_check_open(const handle *self) {
  return self->closed ? refuse("this communicator is closed") : handle_check_may_call_plait(self);
}

void handle_abandon_call(handle *self, call *pending) {
  pending->next = self->abandoned;
  self->abandoned = pending;
}

void handle_free_abandoned_calls(handle *self) {
  /* Freeing may run Python code that abandons more, so the list is detached first. */
  call *pending = self->abandoned;
  self->abandoned = NULL;
  int kept = 0;
  while (pending) {
    call *next = pending->next;
    if (call_has_ended(pending)) {
      call_free(pending);
    } else {
      handle_abandon_call(self, pending);
      kept++;
    }
    pending = next;
  }
  self->calls_until_scan = kept / SCANNED_FOR_EACH_CALL;
}

plait_status handle_destroy(handle *self) {
  plait_comm *comm = self->comm;
  self->comm = NULL;
  gil_scope scope;
  gil_scope_begin(&scope, NULL);
  timeout_apply(self->close_timeout);
  plait_status status = plait_comm_destroy(comm);
  gil_scope_end(&scope);
  return status;
}

int handle_enter(handle *self) {
  if (handle_check_caller(self) < 0 || handle_check_open(self) < 0) return -1;
  self->users++;
  return 0;
}

/* Destroying runs Python code, which must neither see nor clear an exception that is being raised.
 */
void handle_destroy_quietly(handle *self) {
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  handle_destroy(self);
  PyErr_Clear();
  handle_free_abandoned_calls(self);
  PyErr_Restore(type, value, traceback);
}

PyObject *handle_leave(handle *self, PyObject *result) {
  if (--self->users == 0 && self->closed) handle_destroy_quietly(self);
  return result;
}
