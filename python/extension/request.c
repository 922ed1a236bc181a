/* Requests. A progress thread must not wait for the GIL at a completion, since that would hold up
 * the other calls of its work queue. So it only records the outcome. */
#include "request.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "errors.h"
#include "instance.h"

typedef struct {
  PyObject base;
  handle *owner;
  call *pending;
} request;

/* How long Ctrl-C may go unseen during a wait. */
static const double SIGNAL_POLL_SECONDS = 0.05;

PyTypeObject *request_type;

static void on_completion(plait_status status, const char *message, void *user) {
  call *pending = user;
  pending->status = status;
  pending->message = message ? strdup(message) : NULL;
  atomic_store(&pending->ended, true);
}

plait_status request_start(call *pending, plait_comm *comm) {
  plait_status status = call_issue(pending, comm, &pending->request);
  if (status != PLAIT_OK) return status;
  return plait_request_on_completion(pending->request, on_completion, pending);
}

PyObject *request_new(handle *owner, call *pending) {
  request *self = PyObject_New(request, request_type);
  if (!self) {
    handle_abandon_call(owner, pending);
    return NULL;
  }
  self->owner = (handle *)Py_NewRef((PyObject *)owner);
  self->pending = pending;
  return (PyObject *)self;
}

static void request_dealloc(request *self) {
  if (call_has_ended(self->pending) && !handle_is_inherited(self->owner))
    call_free(self->pending);
  else
    handle_abandon_call(self->owner, self->pending);
  Py_DECREF(self->owner);
  free_instance((PyObject *)self);
}

/* 1 if the request ends within `seconds`, 0 if not, -1 with an exception set. */
static int wait_until_ended(request *self, double seconds) {
  call *pending = self->pending;
  if (call_has_ended(pending)) return 1;
  if (handle_check_caller(self->owner) < 0) return -1;
  plait_time deadline = plait_now() + plait_time_from_seconds(seconds);
  for (;;) {
    PyThreadState *thread = PyEval_SaveThread();
    plait_wait_for(pending->request, fmin(seconds, SIGNAL_POLL_SECONDS));
    PyEval_RestoreThread(thread);
    if (PyErr_Occurred()) return -1;
    if (call_has_ended(pending)) return 1;
    if (PyErr_CheckSignals() < 0) return -1;
    seconds = plait_time_to_seconds(deadline - plait_now());
    if (seconds <= 0) return 0;
  }
}

static PyObject *request_wait(request *self, PyObject *arguments, PyObject *keywords) {
  PyObject *timeout = Py_None;
  if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|O:wait", (char *[]){"timeout", NULL},
                                   &timeout))
    return NULL;
  double seconds = timeout == Py_None ? INFINITY : fmax(PyFloat_AsDouble(timeout), 0);
  int result = PyErr_Occurred() ? -1 : wait_until_ended(self, seconds);
  if (result < 0) return NULL;
  if (result == 0) Py_RETURN_FALSE;
  call *pending = self->pending;
  call_release_tensors(pending);
  if (pending->status == PLAIT_OK) Py_RETURN_TRUE;
  return call_raise(pending, pending->status,
                    pending->message ? pending->message : plait_status_name(pending->status));
}

static PyObject *request_done(request *self, PyObject *Py_UNUSED(unused)) {
  if (call_has_ended(self->pending)) Py_RETURN_TRUE;
  if (handle_check_caller(self->owner) < 0) return NULL;
  Py_RETURN_FALSE;
}

static bool has_succeeded(const call *pending) {
  return call_has_ended(pending) && pending->status == PLAIT_OK;
}

static PyObject *request_source(request *self, void *Py_UNUSED(closure)) {
  if (self->pending->kind < CALL_SENDRECV || !has_succeeded(self->pending)) Py_RETURN_NONE;
  return PyLong_FromLong(self->pending->info.source);
}

static PyObject *request_info(request *self, void *Py_UNUSED(closure)) {
  if (self->pending->kind <= CALL_RECV || !has_succeeded(self->pending)) Py_RETURN_NONE;
  return call_message_info(self->pending);
}

static PyMethodDef methods[] = {
    {"wait", (PyCFunction)(void (*)(void))request_wait, METH_VARARGS | METH_KEYWORDS,
     "wait($self, timeout=None)\n--\n\n"
     "Returns True once the call has ended, or raises its failure.\n\n"
     "Returns False if `timeout` seconds pass first, and the call goes on."},
    {"done", (PyCFunction)request_done, METH_NOARGS,
     "done($self)\n--\n\nWhether the call has ended, so that wait() returns at once."},
    {0},
};

static PyGetSetDef attributes[] = {
    {.name = "source",
     .get = (getter)request_source,
     .doc = "The sender, once a receive or a probe has succeeded; otherwise None."},
    {.name = "info",
     .get = (getter)request_info,
     .doc = "The MessageInfo, once a probe or a recv_up_to has succeeded; otherwise None."},
    {0},
};

PyType_Spec request_spec = {
    .name = "plait.Request",
    .basicsize = sizeof(request),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = (PyType_Slot[]){
        {Py_tp_doc, "A call in flight. It keeps its tensors alive, even if it is dropped."},
        {Py_tp_dealloc, request_dealloc},
        {Py_tp_methods, methods},
        {Py_tp_getset, attributes},
        {0},
    }};
