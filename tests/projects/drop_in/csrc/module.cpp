// Reports how it was compiled, so that two builders can be compared.
#include <Python.h>
#include <torch/version.h>

#include <string>

#define SPELL(text) #text
#define VALUE_OF(macro) SPELL(macro)
#define SHOW(macro) " " #macro "=" VALUE_OF(macro)
#define JOIN(left, right) left##right
#define INIT(name) JOIN(PyInit_, name)

const char* helper();

PyMODINIT_FUNC INIT(TORCH_EXTENSION_NAME)() {
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, VALUE_OF(TORCH_EXTENSION_NAME)};
  std::string report = helper();
  report += SHOW(TORCH_VERSION) SHOW(TORCH_API_INCLUDE_EXTENSION_H) SHOW(_GLIBCXX_USE_CXX11_ABI);
  report += SHOW(__cplusplus) SHOW(Py_LIMITED_API) SHOW(NDEBUG) SHOW(_OPENMP);
  report += SHOW(__OPTIMIZE__) SHOW(__OPTIMIZE_SIZE__) SHOW(TEXT) SHOW(BARE);
  PyObject* module = PyModule_Create(&definition);
  if (module && PyModule_AddStringConstant(module, "report", report.c_str())) Py_CLEAR(module);
  return module;
}
