/* The module plait._core. _core.pyi declares what it exports, and the package wraps it. */
#include <Python.h>
#include <pthread.h>

#include "allocation.h"
#include "call.h"
#include "callbacks.h"
#include "handle.h"
#include "handle_type.h"
#include "pack.h"
#include "request.h"
#include "timeout.h"

static PyObject *find_dtype(PyObject *Py_UNUSED(module), PyObject *arguments) {
  const char *name;
  DLDataType dtype;
  if (!PyArg_ParseTuple(arguments, "s", &name)) return NULL;
  if (plait_dtype_from_name(name, &dtype) != PLAIT_OK) Py_RETURN_NONE;
  return Py_BuildValue("(iii)", dtype.code, dtype.bits, dtype.lanes);
}

static void after_fork_in_child(void) { fork_generation++; }

static int add_type(PyObject *module, PyType_Spec *spec, PyTypeObject **type) {
  *type = (PyTypeObject *)PyType_FromSpec(spec);
  return *type ? PyModule_AddType(module, *type) : -1;
}

static int add_members(PyObject *module) {
  if (pthread_atfork(NULL, NULL, after_fork_in_child) != 0) {
    PyErr_NoMemory();
    return -1;
  }
#define ADD_KIND(name) \
  if (PyModule_AddIntConstant(module, #name, CALL_##name) < 0) return -1;
  CALL_KINDS(ADD_KIND)
#undef ADD_KIND
  if (add_type(module, &handle_spec, &handle_type) < 0) return -1;
  if (add_type(module, &request_spec, &request_type) < 0) return -1;
  if (add_type(module, &allocation_spec, &allocation_type) < 0) return -1;
  if (PyModule_AddIntMacro(module, HEADER_BYTES) < 0) return -1;
  if (tensor_prepare_names() < 0) return -1;
  return PyModule_AddStringConstant(module, "VERSION", plait_version());
}

static PyMethodDef functions[] = {
    {"check_timeout", timeout_check, METH_O, NULL},
    {"create", (PyCFunction)(void (*)(void))handle_create, METH_VARARGS | METH_KEYWORDS, NULL},
    {"find_dtype", find_dtype, METH_VARARGS, NULL},
    {"join", (PyCFunction)(void (*)(void))handle_join, METH_VARARGS | METH_KEYWORDS, NULL},
    {"pack_for_collective", pack_for_collective, METH_O, NULL},
    {"pack_for_send", pack_for_send, METH_O, NULL},
    {"set_callbacks", callbacks_set, METH_VARARGS, NULL},
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "plait._core", .m_size = -1,
                                 .m_methods = functions};

PyMODINIT_FUNC PyInit__core(void) {
  PyObject *module = PyModule_Create(&definition);
  if (module && add_members(module) < 0) Py_CLEAR(module);
  return module;
}
