#include <Python.h>

long value(void);

static PyObject* get(PyObject* self, PyObject* unused) { return PyLong_FromLong(value()); }

static PyMethodDef methods[] = {{"value", get, METH_NOARGS, NULL}, {NULL, NULL, 0, NULL}};
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "_C", NULL, -1, methods};

PyMODINIT_FUNC PyInit__C(void) { return PyModule_Create(&module); }
