#include <Python.h>

#include "../native/runtime.h"

static PyObject* describe(PyObject* self, PyObject* unused) {
  return Py_BuildValue("s(ii)", NAME_OF(RUNTIME)(), PY_MAJOR_VERSION, PY_MINOR_VERSION);
}

static PyMethodDef methods[] = {{"describe", describe, METH_NOARGS, NULL}, {NULL, NULL, 0, NULL}};
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "core", NULL, -1, methods};

PyMODINIT_FUNC PyInit_core(void) { return PyModule_Create(&module); }
