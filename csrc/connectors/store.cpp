#include "store.h"

#include <mutex>

namespace pwops {
namespace {

constexpr char kHandle[] = "polywheel_ops.store";

struct Handle {
  std::unique_ptr<Store> store;
  std::mutex busy;
};

// Returns false, with an OSError set, if `work` throws.
bool without_gil(const std::function<void()>& work) {
  std::optional<std::string> failure;
  PyThreadState* thread = PyEval_SaveThread();
  try {
    work();
  } catch (const std::exception& error) {
    failure = error.what();
  }
  PyEval_RestoreThread(thread);
  if (failure) PyErr_Format(PyExc_OSError, "%s", failure->c_str());
  return !failure;
}

bool call(PyObject* capsule, const std::function<void(Store&)>& work) {
  auto* handle = static_cast<Handle*>(PyCapsule_GetPointer(capsule, kHandle));
  // Waiting for the lock with the GIL held would stop every other thread.
  return handle && without_gil([&] {
           const std::lock_guard<std::mutex> lock(handle->busy);
           work(*handle->store);
         });
}

PyObject* put(PyObject*, PyObject* args) {
  PyObject* handle;
  const char *key, *data;
  Py_ssize_t size;
  if (!PyArg_ParseTuple(args, "Osy#", &handle, &key, &data, &size)) return nullptr;
  const std::string_view value(data, size);
  if (!call(handle, [&](Store& store) { store.put(key, value); })) return nullptr;
  return Py_BuildValue("");
}

PyObject* get(PyObject*, PyObject* args) {
  PyObject* handle;
  const char* key;
  if (!PyArg_ParseTuple(args, "Os", &handle, &key)) return nullptr;
  std::optional<std::string> value;
  if (!call(handle, [&](Store& store) { value = store.get(key); })) return nullptr;
  return value ? PyBytes_FromStringAndSize(value->data(), value->size()) : Py_BuildValue("");
}

template <bool (Store::*method)(const char*)>
PyObject* ask(PyObject*, PyObject* args) {
  PyObject* handle;
  const char* key;
  if (!PyArg_ParseTuple(args, "Os", &handle, &key)) return nullptr;
  bool answer = false;
  if (!call(handle, [&](Store& store) { answer = (store.*method)(key); })) return nullptr;
  return PyBool_FromLong(answer);
}

void release(PyObject* capsule) {
  auto* handle = static_cast<Handle*>(PyCapsule_GetPointer(capsule, kHandle));
  without_gil([&] { delete handle; });
}

}  // namespace

PyObject* new_handle(const std::function<std::unique_ptr<Store>()>& open) {
  auto handle = std::make_unique<Handle>();
  if (!without_gil([&] { handle->store = open(); })) return nullptr;
  PyObject* capsule = PyCapsule_New(handle.get(), kHandle, release);
  if (capsule) handle.release();
  return capsule;
}

PyObject* store_module(const char* name, PyCFunction connect) {
  static PyMethodDef functions[] = {
      {"connect", connect, METH_VARARGS},
      {"put", put, METH_VARARGS},
      {"get", get, METH_VARARGS},
      {"exists", ask<&Store::exists>, METH_VARARGS},
      {"remove", ask<&Store::remove>, METH_VARARGS},
      {},
  };
  static PyModuleDef module = {PyModuleDef_HEAD_INIT, name, nullptr, 0, functions};
  return PyModuleDef_Init(&module);
}

}  // namespace pwops
