/* The methods of plait._core.Handle, through which every call on a communicator enters the library.
 * They release the GIL around anything that may take a lock, because plait's progress threads
 * take the GIL to run Python reductions. */
#include "handle_type.h"

#include <structmember.h>

#include "allocation.h"
#include "callbacks.h"
#include "errors.h"
#include "handle.h"
#include "instance.h"
#include "request.h"
#include "store.h"
#include "timeout.h"

PyTypeObject *handle_type;

/* The result of a call that makes a communicator: a handle, None or an exception. */
static PyObject *wrap_communicator(plait_status status, plait_comm *comm) {
  if (status != PLAIT_OK || !comm) return none_or_raise(status);
  handle made = {.comm = comm};
  handle *self = PyErr_Occurred() ? NULL : (handle *)PyType_GenericAlloc(handle_type, 0);
  if (!self) {
    handle_destroy_quietly(&made);
    return NULL;
  }
  self->comm = comm;
  self->generation = fork_generation;
  return (PyObject *)self;
}

static PyObject *open_communicator(plait_status (*open)(const plait_config *, plait_comm **),
                                   PyObject *arguments, PyObject *keywords) {
  static char *names[] = {"rank",    "size",      "master_addr", "master_port", "tls",
                          "timeout", "transport", "isa",         "interface",   "ports",
                          "host",    "secret",    "log",         "trace",       "store_url",
                          "store",   "keepalive", NULL};
  plait_config config;
  plait_config_init(&config);
  PyObject *object = NULL;
  if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|$iisiidsssssssssOd:Communicator", names,
                                   &config.rank, &config.size, &config.master_addr,
                                   &config.master_port, &config.tls, &config.timeout,
                                   &config.transport, &config.isa, &config.network_interface,
                                   &config.ports, &config.host, &config.secret, &config.log,
                                   &config.trace, &config.store_url, &object, &config.keepalive))
    return NULL;
  plait_store store = store_wrap(object);
  if (object) config.store = &store;
  config.interrupted = handle_interrupted;
  plait_comm *comm = NULL;
  gil_scope scope;
  gil_scope_begin(&scope, NULL);
  plait_status status = open(&config, &comm);
  gil_scope_end(&scope);
  return wrap_communicator(status, comm);
}

PyObject *handle_create(PyObject *Py_UNUSED(module), PyObject *arguments, PyObject *keywords) {
  return open_communicator(plait_comm_create, arguments, keywords);
}

PyObject *handle_join(PyObject *Py_UNUSED(module), PyObject *arguments, PyObject *keywords) {
  return open_communicator(plait_comm_join, arguments, keywords);
}

/* Uses up a sequence number for a collective that was refused before it reached the library, by
 * making a call that the library refuses. */
static void skip_collective(handle *self) {
  PyThreadState *thread = PyEval_SaveThread();
  plait_allreduce(self->comm, NULL, NULL, NULL, NULL);
  PyEval_RestoreThread(thread);
}

static PyObject *issue_with_scalar(handle *self, PyObject *const *arguments, Py_ssize_t count,
                                   bool blocking) {
  PyObject *all = PyTuple_New(2 + count);
  if (!all) return NULL;
  PyTuple_SetItem(all, 0, Py_NewRef((PyObject *)self));
  PyTuple_SetItem(all, 1, PyBool_FromLong(blocking));
  for (Py_ssize_t i = 0; i < count; i++) PyTuple_SetItem(all, 2 + i, Py_NewRef(arguments[i]));
  PyObject *result = PyObject_CallObject(callbacks.issue_with_scalar, all);
  Py_DECREF(all);
  return result;
}

static PyObject *issue(handle *self, PyObject *const *arguments, Py_ssize_t count, bool blocking) {
  if (call_has_scalar(arguments, count)) return issue_with_scalar(self, arguments, count, blocking);
  if (handle_enter(self) < 0) return NULL;
  if (self->abandoned && self->calls_until_scan-- <= 0) handle_free_abandoned_calls(self);
  call *pending = call_parse(arguments, count, plait_comm_size(self->comm));
  if (!pending) {
    if (call_is_collective(arguments, count)) skip_collective(self);
    return handle_leave(self, NULL);
  }
  gil_scope scope;
  gil_scope_begin(&scope, self);
  plait_status status =
      blocking ? call_issue(pending, self->comm, NULL) : request_start(pending, self->comm);
  gil_scope_end(&scope);
  if (status == PLAIT_OK && !blocking) return handle_leave(self, request_new(self, pending));

  PyObject *result;
  if (status != PLAIT_OK || PyErr_Occurred())
    result = call_raise(pending, status, plait_last_error());
  else
    result = call_result(pending, arguments);
  call_free(pending);
  return handle_leave(self, result);
}

static PyObject *handle_run(handle *self, PyObject *const *arguments, Py_ssize_t count) {
  return issue(self, arguments, count, true);
}

static PyObject *handle_start(handle *self, PyObject *const *arguments, Py_ssize_t count) {
  return issue(self, arguments, count, false);
}

static PyObject *handle_skip(handle *self, PyObject *Py_UNUSED(unused)) {
  if (handle_enter(self) < 0) return NULL;
  skip_collective(self);
  return handle_leave(self, Py_NewRef(Py_None));
}

static PyObject *handle_split(handle *self, PyObject *arguments) {
  int color, key;
  PyObject *timeout;
  if (!PyArg_ParseTuple(arguments, "iiO:split", &color, &key, &timeout) || handle_enter(self) < 0)
    return NULL;
  double seconds;
  if (timeout_parse(timeout, &seconds) < 0) {
    skip_collective(self);
    return handle_leave(self, NULL);
  }
  plait_comm *group = NULL;
  gil_scope scope;
  gil_scope_begin(&scope, self);
  timeout_apply(seconds);
  plait_status status = plait_comm_split(self->comm, color, key, &group);
  gil_scope_end(&scope);
  return handle_leave(self, wrap_communicator(status, group));
}

static PyObject *handle_shrink(handle *self, PyObject *timeout) {
  double seconds;
  if (timeout_parse(timeout, &seconds) < 0 || handle_enter(self) < 0) return NULL;
  plait_comm *survivors = NULL;
  gil_scope scope;
  gil_scope_begin(&scope, self);
  timeout_apply(seconds);
  plait_status status = plait_comm_shrink(self->comm, &survivors);
  gil_scope_end(&scope);
  return handle_leave(self, wrap_communicator(status, survivors));
}

static PyObject *handle_grow(handle *self, PyObject *argument) {
  if (handle_enter(self) < 0) return NULL;
  double seconds = PyFloat_AsDouble(argument);
  if (PyErr_Occurred()) {
    skip_collective(self);
    return handle_leave(self, NULL);
  }
  plait_comm *grown = NULL;
  gil_scope scope;
  gil_scope_begin(&scope, self);
  plait_status status = plait_comm_grow(self->comm, seconds, &grown);
  gil_scope_end(&scope);
  return handle_leave(self, wrap_communicator(status, grown));
}

static PyObject *handle_allocate(handle *self, PyObject *argument) {
  Py_ssize_t bytes = PyLong_AsSsize_t(argument);
  if (PyErr_Occurred() || handle_enter(self) < 0) return NULL;
  void *data;
  PyThreadState *thread = PyEval_SaveThread();
  plait_status status = plait_alloc(self->comm, (size_t)bytes, &data);
  PyEval_RestoreThread(thread);
  return handle_leave(self,
                      status == PLAIT_OK ? allocation_new(data, bytes) : none_or_raise(status));
}

static PyObject *handle_set_timeout(handle *self, PyObject *argument) {
  double seconds = PyFloat_AsDouble(argument);
  if (PyErr_Occurred() || handle_enter(self) < 0) return NULL;
  PyThreadState *thread = PyEval_SaveThread();
  plait_status status = plait_comm_set_timeout(self->comm, seconds);
  PyEval_RestoreThread(thread);
  return handle_leave(self, none_or_raise(status));
}

static void abort_and_maybe_close(handle *self, bool close) {
  self->users++;
  self->closed = close;
  PyThreadState *thread = PyEval_SaveThread();
  plait_comm_abort(self->comm);
  PyEval_RestoreThread(thread);
  handle_leave(self, NULL);
}

static PyObject *handle_abort(handle *self, PyObject *Py_UNUSED(unused)) {
  if (handle_check_may_call_plait(self) < 0) return NULL;
  if (!self->closed) abort_and_maybe_close(self, false);
  Py_RETURN_NONE;
}

static PyObject *handle_close(handle *self, PyObject *timeout) {
  double seconds;
  if (timeout_parse(timeout, &seconds) < 0) return NULL;
  if (self->closed || handle_is_inherited(self)) Py_RETURN_NONE;
  if (handle_check_may_call_plait(self) < 0) return NULL;
  self->close_timeout = seconds;
  if (self->users > 0) {
    abort_and_maybe_close(self, true);
    Py_RETURN_NONE;
  }
  self->closed = true;
  PyObject *result = none_or_raise(handle_destroy(self));
  handle_free_abandoned_calls(self);
  return result;
}

static void handle_dealloc(handle *self) {
  PyObject_ClearWeakRefs((PyObject *)self);
  /* Garbage collection inside a reduction may run on one of plait's progress threads, which cannot
   * wait for itself. */
  if (self->comm && !handle_is_inherited(self) && !reduction_is_running())
    handle_destroy_quietly(self);
  free_instance((PyObject *)self);
}

static PyObject *handle_rank_and_size(handle *self, PyObject *Py_UNUSED(unused)) {
  if (handle_check_open(self) < 0) return NULL;
  return Py_BuildValue("(ii)", plait_comm_rank(self->comm), plait_comm_size(self->comm));
}

static PyObject *handle_address(handle *self, PyObject *Py_UNUSED(unused)) {
  return handle_check_open(self) < 0 ? NULL : PyLong_FromVoidPtr(self->comm);
}

static PyObject *handle_failure(handle *self, PyObject *Py_UNUSED(unused)) {
  if (handle_enter(self) < 0) return NULL;
  int32_t size = plait_comm_size(self->comm);
  int32_t *ranks = PyMem_Calloc((size_t)size, sizeof *ranks);
  if (!ranks) return handle_leave(self, PyErr_NoMemory());
  PyThreadState *thread = PyEval_SaveThread();
  const char *message = plait_comm_error(self->comm);
  int32_t count = plait_comm_failed_ranks(self->comm, ranks, size);
  PyEval_RestoreThread(thread);
  PyObject *result = Py_BuildValue(
      "(yN)", message,
      PyBytes_FromStringAndSize((const char *)ranks, (Py_ssize_t)(count * sizeof *ranks)));
  PyMem_Free(ranks);
  return handle_leave(self, result);
}

static PyObject *handle_peer(handle *self, PyObject *arguments) {
  int rank;
  if (!PyArg_ParseTuple(arguments, "i:peer", &rank) || handle_enter(self) < 0) return NULL;
  plait_peer_info info = {.struct_size = sizeof info};
  PyThreadState *thread = PyEval_SaveThread();
  plait_status status = plait_comm_get_peer(self->comm, rank, &info);
  PyEval_RestoreThread(thread);
  if (status != PLAIT_OK) return handle_leave(self, none_or_raise(status));
  return handle_leave(self, Py_BuildValue("(iissss)", info.host, info.pid, info.hostname,
                                          info.addresses, info.transport, info.isa));
}

static PyObject *handle_counters(handle *self, PyObject *Py_UNUSED(unused)) {
  if (handle_enter(self) < 0) return NULL;
  plait_counters counters = {.struct_size = sizeof counters};
  PyThreadState *thread = PyEval_SaveThread();
  plait_status status = plait_comm_get_counters(self->comm, &counters);
  PyEval_RestoreThread(thread);
  if (status != PLAIT_OK) return handle_leave(self, none_or_raise(status));
  return handle_leave(
      self, Py_BuildValue("(KKKd)", (unsigned long long)counters.calls,
                          (unsigned long long)counters.bytes_sent,
                          (unsigned long long)counters.bytes_received, counters.seconds_waiting));
}

#define METHOD(name, flags) \
  { #name, (PyCFunction)(void (*)(void))handle_##name, flags, NULL }
static PyMethodDef methods[] = {
    METHOD(run, METH_FASTCALL),
    METHOD(start, METH_FASTCALL),
    METHOD(skip, METH_NOARGS),
    METHOD(split, METH_VARARGS),
    METHOD(shrink, METH_O),
    METHOD(set_timeout, METH_O),
    METHOD(abort, METH_NOARGS),
    METHOD(close, METH_O),
    METHOD(rank_and_size, METH_NOARGS),
    METHOD(address, METH_NOARGS),
    METHOD(failure, METH_NOARGS),
    METHOD(peer, METH_VARARGS),
    METHOD(counters, METH_NOARGS),
    METHOD(allocate, METH_O),
    METHOD(grow, METH_O),
    {0},
};

static PyMemberDef members[] = {
    {"__weaklistoffset__", T_PYSSIZET, offsetof(handle, weak_references), READONLY, NULL}, {0}};

PyType_Spec handle_spec = {
    .name = "plait._core.Handle",
    .basicsize = sizeof(handle),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = (PyType_Slot[]){
        {Py_tp_dealloc, handle_dealloc}, {Py_tp_methods, methods}, {Py_tp_members, members}, {0}}};
