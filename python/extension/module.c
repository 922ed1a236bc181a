/* The module plait._core. The package's typed interface is Python over it; see _core.pyi. */
#include "module.h"

#include <pthread.h>

#include "allocation.h"
#include "call.h"
#include "handle.h"
#include "request.h"

unsigned fork_generation;

PyObject *call_package(const char *module, const char *function, const char *format, ...) {
  va_list values;
  va_start(values, format);
  PyObject *arguments = Py_VaBuildValue(format, values);
  va_end(values);
  PyObject *imported = arguments ? PyImport_ImportModule(module) : NULL;
  PyObject *callable = imported ? PyObject_GetAttrString(imported, function) : NULL;
  PyObject *result = callable ? PyObject_CallObject(callable, arguments) : NULL;
  Py_XDECREF(callable);
  Py_XDECREF(imported);
  Py_XDECREF(arguments);
  return result;
}

PyObject *raise_status(plait_status status, const char *message) {
  if (PyErr_Occurred()) return NULL;
  PyObject *error = call_package("plait.errors", "from_status", "(iy)", status, message);
  if (error) PyErr_SetObject((PyObject *)Py_TYPE(error), error);
  Py_XDECREF(error);
  return NULL;
}

PyObject *none_or_raise(plait_status status) {
  if (status != PLAIT_OK || PyErr_Occurred()) return raise_status(status, plait_last_error());
  Py_RETURN_NONE;
}

void free_instance(PyObject *self) {
  PyTypeObject *type = Py_TYPE(self);
  PyObject_Free(self);
  Py_DECREF(type);
}

static PyObject *find_dtype(PyObject *Py_UNUSED(module), PyObject *arguments) {
  const char *name;
  DLDataType dtype;
  if (!PyArg_ParseTuple(arguments, "s", &name)) return NULL;
  if (plait_dtype_from_name(name, &dtype) != PLAIT_OK) Py_RETURN_NONE;
  return Py_BuildValue("(iii)", dtype.code, dtype.bits, dtype.lanes);
}

static void after_fork_in_child(void) {
  fork_generation++;
  request_forget_ended();
}

static int add_type(PyObject *module, PyType_Spec *spec, PyTypeObject **type) {
  *type = (PyTypeObject *)PyType_FromSpec(spec);
  return *type ? PyModule_AddType(module, *type) : -1;
}

static int fill(PyObject *module) {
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
  if (tensor_prepare_names() < 0) return -1;
  return PyModule_AddStringConstant(module, "VERSION", plait_version());
}

static PyMethodDef functions[] = {
    {"create", (PyCFunction)(void (*)(void))handle_create, METH_VARARGS | METH_KEYWORDS, NULL},
    {"find_dtype", find_dtype, METH_VARARGS, NULL},
    {"next_ended", request_next_ended, METH_NOARGS, NULL},
    {"stop_watching", request_stop_watching, METH_NOARGS, NULL},
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "plait._core", .m_size = -1,
                                 .m_methods = functions};

PyMODINIT_FUNC PyInit__core(void) {
  PyObject *module = PyModule_Create(&definition);
  if (module && fill(module) < 0) Py_CLEAR(module);
  return module;
}
