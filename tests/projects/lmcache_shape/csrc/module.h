#pragma once

#include <Python.h>

// A module whose one function, probe(), returns what the expression gives.
#define PROBE_MODULE(name, expression)                                                 \
  static PyObject* probe(PyObject*, PyObject*) { return PyLong_FromLong(expression); } \
  PyMODINIT_FUNC PyInit_##name() {                                                     \
    static PyMethodDef methods[] = {{"probe", probe, METH_NOARGS, nullptr}, {}};       \
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, #name, nullptr, -1, methods};  \
    return PyModule_Create(&module);                                                   \
  }
